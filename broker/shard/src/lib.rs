//! What one core does with its partitions.
