//! The ethtool ioctl. Each structure that the tuner uses is a row of 32-bit words that begins with the command.

#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::{io, mem};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

use super::{Block, Parameters};

const GET_RSS_TABLE: u32 = 0x38;
const SET_RSS_TABLE: u32 = 0x39;
/// Of `ethtool_coalesce`, the longest of the three blocks.
const BLOCK_WORDS: usize = 23;

/// From `<linux/ethtool.h>`.
struct Layout {
    get: u32,
    set: u32,
    words: &'static [(&'static str, usize)],
}

fn layout(block: Block) -> Layout {
    match block {
        Block::Channels => Layout {
            get: 0x3c,
            set: 0x3d,
            words: &[("max-rx", 1), ("max-tx", 2), ("max-combined", 4), ("rx", 5), ("tx", 6), ("combined", 8)],
        },
        Block::Rings => Layout { get: 0x10, set: 0x11, words: &[("max-rx", 1), ("max-tx", 4), ("rx", 5), ("tx", 8)] },
        Block::Coalescing => Layout { get: 0x0e, set: 0x0f, words: &[("rx-usecs", 1), ("adaptive-rx", 10)] },
    }
}

pub(super) fn parameters(nic: &str, block: Block) -> io::Result<Parameters> {
    let words = read_block(nic, block)?;
    Ok(layout(block).words.iter().map(|&(name, at)| (name.to_owned(), words[at])).collect())
}

pub(super) fn set_parameters(nic: &str, block: Block, changes: &Parameters) -> io::Result<()> {
    let (layout, mut words) = (layout(block), read_block(nic, block)?);
    words[0] = layout.set;
    for (name, value) in changes {
        let &(_, at) = layout.words.iter().find(|(known, _)| known == name).ok_or(Errno::EINVAL)?;
        words[at] = *value;
    }
    // SAFETY: the words hold the longest block.
    unsafe { call(nic, &mut words) }
}

fn read_block(nic: &str, block: Block) -> io::Result<[u32; BLOCK_WORDS]> {
    let mut words = [0; BLOCK_WORDS];
    words[0] = layout(block).get;
    // SAFETY: the words hold the longest block.
    unsafe { call(nic, &mut words) }.map(|()| words)
}

pub(super) fn rss_table(nic: &str) -> io::Result<Vec<u32>> {
    let mut words = vec![GET_RSS_TABLE, 0];
    // SAFETY: told of room for no entries, the kernel writes only their number.
    unsafe { call(nic, &mut words) }?;
    words.resize(2 + words[1] as usize, 0);
    // SAFETY: there is room for as many entries as the second word says, and the kernel writes no more.
    unsafe { call(nic, &mut words) }?;
    Ok(words.split_off(2))
}

pub(super) fn set_rss_table(nic: &str, table: &[u32]) -> io::Result<()> {
    let mut words = [&[SET_RSS_TABLE, u32::try_from(table.len()).map_err(|_| Errno::EINVAL)?], table].concat();
    // SAFETY: as many entries follow as the second word says.
    unsafe { call(nic, &mut words) }
}

/// # Safety
/// `words` must hold the whole structure of the command in its first word.
unsafe fn call(nic: &str, words: &mut [u32]) -> io::Result<()> {
    // The kernel would cut the name at either, and so reach another interface.
    if nic.len() >= libc::IFNAMSIZ || nic.contains([':', '\0']) {
        return Err(Errno::ENODEV.into());
    }
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: an `ifreq` is integers and a pointer, and all zeros is an empty one.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name.iter_mut().zip(nic.bytes()).for_each(|(to, byte)| *to = byte as _);
    request.ifr_ifru.ifru_data = words.as_mut_ptr().cast();
    // SAFETY: the name ends in a zero, and `words` outlives the call and is long enough, as the caller promised.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) })?;
    Ok(())
}
