//! The shortest path through a broker. If this fails, start here.

use bobbin_tests::Target;
use bobbin_tests::records::{consume_all, produce};

#[test]
fn each_partition_returns_what_was_produced_to_it() {
    let topic = Target::get().create_topic(2, &[]);
    let mut connection = Target::get().connect();
    assert_eq!(produce(&mut connection, &topic, 0, &["a", "b"]), 0);
    assert_eq!(produce(&mut connection, &topic, 1, &["c"]), 0);
    assert_eq!(produce(&mut connection, &topic, 0, &["d"]), 2);

    for (partition, expected) in [(0, "abd"), (1, "c")] {
        let records = consume_all(&mut connection, &topic, partition);
        let values: Vec<u8> = records.into_iter().filter_map(|record| record.value).flatten().collect();
        assert_eq!(values, expected.as_bytes());
    }
}
