//! Which partition of `__consumer_offsets` holds a group.

/// Kafka's choice: the absolute value of Java's `String.hashCode`, modulo the partition count. Tools that read the
/// topic make the same calculation. `None` if there are no partitions.
pub fn partition_of(group: &str, partition_count: usize) -> Option<usize> {
    let hash = group.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(i32::from(unit)));
    (hash.checked_abs().unwrap_or(0) as usize).checked_rem(partition_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_hash_is_negated_not_masked() {
        // Java hashes this name to -109829509.
        assert_eq!(partition_of("billing", 50), Some(9));
    }

    #[test]
    fn the_one_hash_without_an_absolute_value_goes_to_partition_zero() {
        assert_eq!(partition_of("polygenelubricants", 50), Some(0));
    }

    #[test]
    fn names_are_hashed_as_utf16() {
        assert_eq!(partition_of("\u{1f600}", 50), Some((0xd83d * 31 + 0xde00) % 50));
    }
}
