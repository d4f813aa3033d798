//! A real broker on data folders that fill up, fail or go missing.

mod folders;
mod full;
mod small_disk;

use bobbin_tests::metrics::{ADMIN, by_shard};
