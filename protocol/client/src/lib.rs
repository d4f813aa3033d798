//! A small blocking Kafka client for tools and tests.
