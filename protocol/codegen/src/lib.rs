//! Generates Bobbin's message types from Kafka's schemas.
