//! What a broker answers on the wire. Every test here passes against Bobbin and against Kafka: see
//! [`bobbin_tests::Target`].

mod round_trip;
