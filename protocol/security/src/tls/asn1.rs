//! Walks ASN.1 by position. It reads BER, since Bouncy Castle writes stores with indefinite lengths.

use std::borrow::Cow;

use x509_parser::asn1_rs::{Any, FromBer};

/// A value that is not what its place calls for.
pub struct Damaged;

impl From<Damaged> for String {
    fn from(Damaged: Damaged) -> String {
        "it is damaged".to_owned()
    }
}

/// What is inside a sequence, a set or an explicit tag.
pub struct Fields<'a>(Vec<Any<'a>>);

impl<'a> Fields<'a> {
    /// Of the value that `bytes` encode.
    pub fn parse(bytes: &'a [u8]) -> Result<Fields<'a>, Damaged> {
        Fields::of(&Any::from_ber(bytes).map_err(|_| Damaged)?.1)
    }

    fn of(value: &Any<'a>) -> Result<Fields<'a>, Damaged> {
        if !value.header.is_constructed() {
            return Err(Damaged);
        }
        let (mut fields, mut rest) = (Vec::new(), value.data);
        while !rest.is_empty() {
            let (after, field) = Any::from_ber(rest).map_err(|_| Damaged)?;
            fields.push(field);
            rest = after;
        }
        Ok(Fields(fields))
    }

    pub fn get(&self, index: usize) -> Result<&Any<'a>, Damaged> {
        self.0.get(index).ok_or(Damaged)
    }

    pub fn inside(&self, index: usize) -> Result<Fields<'a>, Damaged> {
        Fields::of(self.get(index)?)
    }

    pub fn inside_each(&self) -> Result<Vec<Fields<'a>>, Damaged> {
        self.0.iter().map(Fields::of).collect()
    }

    pub fn oid(&self, index: usize) -> Result<String, Damaged> {
        Ok(self.get(index)?.as_oid().map_err(|_| Damaged)?.to_id_string())
    }

    pub fn number(&self, index: usize) -> Result<u32, Damaged> {
        self.get(index)?.as_u32().map_err(|_| Damaged)
    }

    /// An octet string, which BER may cut into pieces.
    pub fn octets(&self, index: usize) -> Result<Cow<'a, [u8]>, Damaged> {
        let value = self.get(index)?;
        if !value.header.is_constructed() {
            return Ok(value.data.into());
        }
        Ok(Fields::of(value)?.0.iter().flat_map(|piece| piece.data).copied().collect())
    }
}

/// The contents of one field of an encoded sequence.
pub fn field(sequence: &[u8], index: usize) -> Option<&[u8]> {
    Some(Fields::parse(sequence).ok()?.get(index).ok()?.data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn octets_in_pieces_inside_indefinite_lengths_are_joined() {
        let ber = b"\x30\x80\xa0\x80\x24\x80\x04\x01a\x04\x02bc\0\0\0\0\x02\x01\x07\0\0";
        let read = || {
            let fields = Fields::parse(ber)?;
            Ok::<_, String>((fields.inside(0)?.octets(0)?.to_vec(), fields.number(1)?, fields.get(2).is_ok()))
        };
        assert_eq!(read(), Ok((b"abc".to_vec(), 7, false)));
    }
}
