//! Which names a topic may have.

use bobbin_protocol::MAX_TOPIC_NAME_BYTES;

/// Refuses what Kafka refuses, with the message that its clients show. A name that passes is safe in a path.
pub fn check_topic_name(name: &str) -> Result<(), String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    let reason = match name {
        "" => "the empty string is not allowed".to_owned(),
        "." | ".." => format!("'{name}' is not allowed"),
        _ if name.len() > MAX_TOPIC_NAME_BYTES => {
            format!("the length of '{name}' is longer than the max allowed length {MAX_TOPIC_NAME_BYTES}")
        }
        _ if !name.bytes().all(is_legal) => {
            format!("'{name}' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'")
        }
        _ => return Ok(()),
    };
    Err(format!("Topic name is invalid: {reason}"))
}

/// As much of a client's text as could be a name, for a message that an answer repeats for each partition.
pub(crate) fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_TOPIC_NAME_BYTES)]
}

/// Two names collide if this is the same for both, because metric names do not tell `.` from `_`.
pub(crate) fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_leave_the_data_folder_are_refused() {
        for name in ["", ".", "..", "../a", "a/b", "a\0", "a b", "é", &"a".repeat(250)] {
            assert!(check_topic_name(name).is_err(), "{name:?}");
        }
        for name in ["a", "...", "-", "A.b_c-9", &"a".repeat(249)] {
            assert_eq!(check_topic_name(name), Ok(()));
        }
    }
}
