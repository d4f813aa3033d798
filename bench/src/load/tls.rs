//! The TLS of a link whose handshake is over. It works on buffers, so a link makes the same system calls with it as
//! without. On a socket, rustls would read 4 KiB at a time.

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use rustls::ClientConnection;

/// A read may complete a record that began in an earlier one, and so give up to a record more than it brought.
pub const HEADROOM_BYTES: usize = 20 << 10;

pub struct Tls(Box<ClientConnection>);

impl Tls {
    pub fn new(mut session: Box<ClientConnection>) -> Tls {
        // A request is bounded already, and is taken out as soon as it is put in.
        session.set_buffer_limit(None);
        Tls(session)
    }

    /// Adds the records that carry `plain` to `sealed`.
    pub fn seal(&mut self, plain: &[u8], sealed: &mut Vec<u8>) -> Result<()> {
        self.0.writer().write_all(plain)?;
        while self.0.wants_write() {
            self.0.write_tls(sealed)?;
        }
        Ok(())
    }

    /// Decrypts the `count` bytes that have arrived after [`HEADROOM_BYTES`] into the start of `room`, and says how
    /// many came out.
    pub fn open(&mut self, room: &mut [u8], count: usize) -> Result<usize> {
        let (mut sealed, mut end) = (HEADROOM_BYTES..HEADROOM_BYTES + count, 0);
        while !sealed.is_empty() {
            let taken_bytes = self.0.read_tls(&mut &room[sealed.clone()])?;
            ensure!(taken_bytes > 0, "the connection was closed; the broker's log may say why");
            sealed.start += taken_bytes;
            let plain_bytes = self.0.process_new_packets().context("TLS failed")?.plaintext_bytes_to_read();
            ensure!(end + plain_bytes <= sealed.start, "the broker sent more than it was asked for");
            self.0.reader().read_exact(&mut room[end..end + plain_bytes])?;
            end += plain_bytes;
        }
        Ok(end)
    }
}
