//! Counts every case's instructions with gungraun. `scripts/gate` builds this, and `bobbin-bench gate` runs it.
//!
//! The allocator is the system's, because the work that mimalloc does depends on the clock.

use bobbin_micro::{Case, cases};
use gungraun::{Callgrind, EntryPoint, LibraryBenchmarkConfig, library_benchmark, library_benchmark_group, main};

/// Valgrind counts `rep movsb` and `rep stosb` once for each byte, which would drown all else in a case that copies.
const NO_REP_COPIES: &str = "glibc.cpu.x86_rep_movsb_threshold=0x40000000:glibc.cpu.x86_rep_stosb_threshold=0x40000000";

/// Callgrind counts only inside this function.
#[inline(never)]
fn counted(case: &mut Case) {
    case();
    // A tail call would leave the function before the work is done.
    std::hint::black_box(case);
}

macro_rules! count_each {
    ($($name:ident: $setup:expr,)*) => {
        #[library_benchmark]
        $(#[bench::$name(|| $setup)])*
        fn case(setup: fn() -> Case) {
            // A new thread has a new stack and a new arena. The main thread's are shaped by the program's path and
            // environment, and that would show in what malloc and memcpy cost.
            std::thread::spawn(move || counted(&mut setup())).join().expect("the case passes its own check");
        }
    };
}

cases!(count_each);

library_benchmark_group!(name = hot, benchmarks = case);

main!(
    config = LibraryBenchmarkConfig::default()
        .env("GLIBC_TUNABLES", NO_REP_COPIES)
        .tool(Callgrind::with_args(["--cache-sim=no"]).entry_point(EntryPoint::Custom("instructions::counted".into()))),
    library_benchmark_groups = hot
);
