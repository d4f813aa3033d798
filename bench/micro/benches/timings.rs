//! Times every case with criterion: `cargo bench -p bobbin-micro --bench timings`.

use bobbin_micro::{Case, REPEATS, cases};
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};

/// The broker's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn time_all(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("hot");
    group.throughput(Throughput::Elements(REPEATS as u64));
    let mut time = |name: &str, setup: fn() -> Case| {
        group.bench_function(name, |bencher| bencher.iter_batched_ref(setup, |case| case(), BatchSize::PerIteration));
    };
    macro_rules! time_each {
        ($($name:ident: $setup:expr,)*) => { $(time(stringify!($name), || $setup);)* };
    }
    cases!(time_each);
    group.finish();
}

criterion_group!(benches, time_all);
criterion_main!(benches);
