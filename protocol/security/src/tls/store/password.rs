//! Encryption by password: PBES2 (RFC 8018), and the older schemes of PKCS#12 (RFC 7292), which Java 8 and OpenSSL 1
//! wrote by default.

use std::num::NonZeroU32;

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, InnerIvInit, KeyInit};
use ring::{digest, hmac, pbkdf2};

use crate::tls::asn1::{Damaged, Fields};

pub const WRONG_FOR_STORE: &str = "the store's password is wrong or missing, or the file is damaged";
pub const WRONG_FOR_KEY: &str = "the password of its private key is wrong. Check ssl.key.password";

/// keytool's own bound, and 500 times its default. A damaged count must not hang a reload.
const MAX_ITERATIONS: u32 = 5_000_000;

const PBES2: &str = "1.2.840.113549.1.5.13";
const PBKDF2: &str = "1.2.840.113549.1.5.12";

/// A cipher in CBC mode.
struct Cipher {
    key_bytes: usize,
    decrypt: Decrypt,
}

/// From a key, an IV and the ciphertext. `None` when the padding comes out wrong.
type Decrypt = fn(&[u8], &[u8], &[u8]) -> Option<Vec<u8>>;

impl Cipher {
    fn of<C: KeyInit + BlockCipherDecrypt>(key_bytes: usize) -> Cipher {
        let decrypt: Decrypt = |key, iv, data| {
            let mode = cbc::Decryptor::inner_iv_slice_init(C::new_from_slice(key).ok()?, iv).ok()?;
            mode.decrypt_padded_vec::<Pkcs7>(data).ok()
        };
        Cipher { key_bytes, decrypt }
    }
}

/// What PKCS#12 derives bytes for.
#[derive(Clone, Copy)]
enum Purpose {
    Key = 1,
    Iv = 2,
    Mac = 3,
}

/// Opens PKCS#8's `EncryptedPrivateKeyInfo`.
pub fn decrypt_key(info: &Fields<'_>, password: &str) -> Result<Vec<u8>, String> {
    decrypt(&info.inside(0)?, password, &info.octets(1)?)?.ok_or_else(|| WRONG_FOR_KEY.to_owned())
}

/// An encoded sequence, or `None` for a wrong password.
pub fn decrypt(algorithm: &Fields<'_>, password: &str, data: &[u8]) -> Result<Option<Vec<u8>>, String> {
    let parameters = algorithm.inside(1)?;
    let plain = match algorithm.oid(0)?.as_str() {
        PBES2 => pbes2(&parameters, password, data)?,
        "1.2.840.113549.1.12.1.3" => legacy(&Cipher::of::<des::TdesEde3>(24), &parameters, password, data)?,
        "1.2.840.113549.1.12.1.4" => legacy(&Cipher::of::<des::TdesEde2>(16), &parameters, password, data)?,
        "1.2.840.113549.1.12.1.5" => legacy(&Cipher::of::<rc2::Rc2>(16), &parameters, password, data)?,
        "1.2.840.113549.1.12.1.6" => legacy(&Cipher::of::<rc2::Rc2>(5), &parameters, password, data)?,
        other => return Err(unsupported(other)),
    };
    // One wrong password in 256 gets the padding right.
    Ok(plain.filter(|plain| plain.first() == Some(&0x30) && Fields::parse(plain).is_ok()))
}

fn pbes2(parameters: &Fields<'_>, password: &str, data: &[u8]) -> Result<Option<Vec<u8>>, String> {
    let (derivation, scheme) = (parameters.inside(0)?, parameters.inside(1)?);
    let cipher = match scheme.oid(0)?.as_str() {
        "2.16.840.1.101.3.4.1.2" => Cipher::of::<aes::Aes128>(16),
        "2.16.840.1.101.3.4.1.22" => Cipher::of::<aes::Aes192>(24),
        "2.16.840.1.101.3.4.1.42" => Cipher::of::<aes::Aes256>(32),
        "1.2.840.113549.3.7" => Cipher::of::<des::TdesEde3>(24),
        other => return Err(unsupported(other)),
    };
    let derivation = match derivation.oid(0)?.as_str() {
        PBKDF2 => derivation.inside(1)?,
        other => return Err(unsupported(other)),
    };
    // The function comes after an optional key length, and is optional itself.
    let function = derivation.inside(2).or_else(|_| derivation.inside(3)).ok().map(|f| f.oid(0)).transpose()?;
    let function = match function.as_deref() {
        None | Some("1.2.840.113549.2.7") => pbkdf2::PBKDF2_HMAC_SHA1,
        Some("1.2.840.113549.2.9") => pbkdf2::PBKDF2_HMAC_SHA256,
        Some("1.2.840.113549.2.10") => pbkdf2::PBKDF2_HMAC_SHA384,
        Some("1.2.840.113549.2.11") => pbkdf2::PBKDF2_HMAC_SHA512,
        Some(other) => return Err(unsupported(other)),
    };
    let mut key = vec![0; cipher.key_bytes];
    pbkdf2::derive(function, iterations(derivation.number(1)?)?, &derivation.octets(0)?, password.as_bytes(), &mut key);
    Ok((cipher.decrypt)(&key, &scheme.octets(1)?, data))
}

fn legacy(cipher: &Cipher, parameters: &Fields<'_>, password: &str, data: &[u8]) -> Result<Option<Vec<u8>>, Damaged> {
    let (salt, iterations) = (parameters.octets(0)?, iterations(parameters.number(1)?)?);
    let derivation = Derivation { hash: &digest::SHA1_FOR_LEGACY_USE_ONLY, password, salt: &salt, iterations };
    let (key, iv) = (derivation.bytes(Purpose::Key, cipher.key_bytes), derivation.bytes(Purpose::Iv, 8));
    Ok((cipher.decrypt)(&key, &iv, data))
}

/// Checks a store's `MacData`: `{ { { hash }, tag }, salt, iterations? }`.
pub fn check_mac(mac: &Fields<'_>, password: &str, data: &[u8]) -> Result<(), String> {
    let tag = mac.inside(0)?;
    let algorithm = match tag.inside(0)?.oid(0)?.as_str() {
        "1.3.14.3.2.26" => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        "2.16.840.1.101.3.4.2.1" => hmac::HMAC_SHA256,
        "2.16.840.1.101.3.4.2.2" => hmac::HMAC_SHA384,
        "2.16.840.1.101.3.4.2.3" => hmac::HMAC_SHA512,
        other => return Err(unsupported(other)),
    };
    let (hash, iterations) = (algorithm.digest_algorithm(), iterations(mac.number(2).unwrap_or(1))?);
    let key = Derivation { hash, password, salt: &mac.octets(1)?, iterations }.bytes(Purpose::Mac, hash.output_len());
    hmac::verify(&hmac::Key::new(algorithm, &key), data, &tag.octets(1)?).map_err(|_| WRONG_FOR_STORE.to_owned())
}

/// RFC 7292, appendix B.2.
struct Derivation<'a> {
    hash: &'static digest::Algorithm,
    password: &'a str,
    salt: &'a [u8],
    iterations: NonZeroU32,
}

impl Derivation<'_> {
    fn bytes(&self, purpose: Purpose, length: usize) -> Vec<u8> {
        let block = self.hash.block_len();
        let fill = |bytes: &[u8]| -> Vec<u8> {
            bytes.iter().copied().cycle().take(bytes.len().next_multiple_of(block)).collect()
        };
        let password = [utf16(self.password), vec![0, 0]].concat();
        let mut input = [fill(&[purpose as u8]), fill(self.salt), fill(&password)].concat();
        let mut derived = Vec::new();
        while derived.len() < length {
            let first = digest::digest(self.hash, &input);
            let last = (1..self.iterations.get()).fold(first, |last, _| digest::digest(self.hash, last.as_ref()));
            derived.extend_from_slice(last.as_ref());
            let addend = fill(last.as_ref());
            input[block..].chunks_mut(block).for_each(|number| add_and_increment(number, &addend));
        }
        derived.truncate(length);
        derived
    }
}

/// Both are big-endian, and the sum wraps.
fn add_and_increment(number: &mut [u8], addend: &[u8]) {
    let mut carry = true;
    for (digit, &other) in number.iter_mut().zip(addend).rev() {
        (*digit, carry) = digit.carrying_add(other, carry);
    }
}

pub fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn iterations(count: u32) -> Result<NonZeroU32, Damaged> {
    NonZeroU32::new(count).filter(|count| count.get() <= MAX_ITERATIONS).ok_or(Damaged)
}

fn unsupported(oid: &str) -> String {
    format!("it is protected by the algorithm {oid}, which is not supported. Export it again with the tool's defaults")
}
