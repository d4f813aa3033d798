//! The hot parts of the broker, set up so that they can be timed and counted without I/O.
//!
//! [`cases!`] is the one table. `benches/timings.rs` gives it to criterion and `benches/instructions.rs` to gungraun.
//! Every case runs the code that ships, checks its result, and reads no clock, file or source of randomness.

pub mod log;
pub mod timers;
pub mod wire;

/// How often a case repeats its operation, so that a cost which comes only now and then is in the figure.
pub const REPEATS: usize = 1000;

/// A case that has been set up. Calling it, once, does the measured work; what it holds is freed outside of that.
pub type Case = Box<dyn FnMut()>;

/// Calls the macro `$user` with `name: setup,` for every case.
#[macro_export]
macro_rules! cases {
    ($user:ident) => {
        $user! {
            decode_1_partition: $crate::wire::decode(1),
            decode_32_partitions: $crate::wire::decode(32),
            validate_1_record: $crate::wire::validate(1),
            validate_150_records: $crate::wire::validate(150),
            append_1_record: $crate::log::append(1),
            append_150_records: $crate::log::append(150),
            fetch_1_record: $crate::log::fetch(1),
            fetch_150_records: $crate::log::fetch(150),
            timers_cancel: $crate::timers::cancel(),
            timers_fire: $crate::timers::fire(),
        }
    };
}

#[cfg(test)]
mod tests {
    macro_rules! run_each {
        ($($name:ident: $setup:expr,)*) => {
            $(#[test]
            fn $name() {
                $setup();
            })*
        };
    }

    cases!(run_each);
}
