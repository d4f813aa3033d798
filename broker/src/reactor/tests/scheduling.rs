use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use bobbin_storage::env::{Priority, Runtime};
use futures_util::future::join_all;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use super::{PATIENCE, on_shard, on_shard_with, start};
use crate::reactor::{Options, ReactorError, mailbox, spawn};

/// Spawns a task that works for `work` between yields, for ever. Returns its count of rounds.
fn spawn_worker(runtime: &Rc<dyn Runtime>, priority: Priority, work: Duration) -> Rc<Cell<u64>> {
    let rounds = Rc::new(Cell::new(0));
    let (counter, clock) = (rounds.clone(), runtime.clone());
    let task = async move {
        loop {
            let until = clock.now() + work;
            while clock.now() < until {}
            counter.update(|rounds| rounds + 1);
            clock.yield_now().await;
        }
    };
    runtime.spawn(priority, Box::pin(task));
    rounds
}

#[test]
fn timers_fire_in_order_and_never_early() {
    on_shard(async |reactor| {
        let (runtime, order) = (reactor.env().runtime, RefCell::new(Vec::new()));
        let begin = runtime.now() + Duration::from_millis(5);
        let sleep = async |ms| {
            let deadline = begin + Duration::from_millis(ms);
            runtime.sleep_until(deadline).await;
            assert!(runtime.now() >= deadline);
            order.borrow_mut().push(ms);
        };
        join_all([0, 1, 12, 30].map(sleep)).await;
        assert_eq!(order.take(), [0, 1, 12, 30]);
    });
}

#[test]
fn an_idle_shard_does_not_wake_for_dropped_or_distant_timers() {
    on_shard(async |reactor| {
        let runtime = reactor.env().runtime;
        for ms in 0..50 {
            let _ = futures_util::FutureExt::now_or_never(runtime.sleep(Duration::from_millis(ms)));
        }
        let mut never = runtime.sleep(Duration::MAX);
        start(never.as_mut()).await;
        let before = reactor.stats();
        runtime.sleep(Duration::from_millis(60)).await;
        assert!(reactor.stats().enters - before.enters <= 5);
    });
}

#[test]
fn a_spawned_task_starts_after_its_parent_waits() {
    on_shard(async |reactor| {
        let runtime = reactor.env().runtime;
        let rounds = spawn_worker(&runtime, Priority::Foreground, Duration::ZERO);
        assert_eq!(rounds.get(), 0);
        while rounds.get() == 0 {
            runtime.yield_now().await;
        }
    });
}

#[test]
fn a_task_that_always_wakes_itself_starves_neither_timers_nor_the_background() {
    on_shard(async |reactor| {
        let runtime = reactor.env().runtime;
        let restless = poll_fn(|cx| {
            cx.waker().wake_by_ref();
            Poll::Pending
        });
        runtime.spawn(Priority::Foreground, Box::pin(restless));
        let rounds = spawn_worker(&runtime, Priority::Background, Duration::from_micros(20));
        while rounds.get() < 20 {
            runtime.sleep(Duration::from_millis(1)).await;
        }
    });
}

#[test]
fn the_background_gets_a_small_share_and_one_poll_at_a_time() {
    on_shard(async |reactor| {
        let (runtime, work) = (reactor.env().runtime, Duration::from_micros(100));
        // Time asleep must not count as foreground work that the background may catch up on.
        runtime.sleep(Duration::from_millis(50)).await;
        let workers = [(); 4].map(|()| spawn_worker(&runtime, Priority::Background, work));
        let background = || workers.iter().map(|rounds| rounds.get()).sum::<u64>();
        let foreground = spawn_worker(&runtime, Priority::Foreground, work);
        while background() < 100 {
            let before = background();
            runtime.yield_now().await;
            assert!(background() - before <= 2);
        }
        assert!(foreground.get() > 150, "{}", foreground.get());
    });
}

#[test]
fn a_mailbox_keeps_each_senders_order() {
    const MESSAGES: u32 = 20_000;
    let (sender, mailbox) = mailbox().unwrap();
    for index in 0..4 {
        let sender = sender.clone();
        thread::spawn(move || (0..MESSAGES).for_each(|number| sender.send((index, number))));
    }
    let counts = on_shard(async move |reactor| {
        let (inbox, mut counts) = (reactor.inbox(mailbox), [0; 4]);
        for _ in 0..4 * MESSAGES {
            let (index, number): (usize, u32) = inbox.next().await;
            assert_eq!(number, counts[index]);
            counts[index] += 1;
        }
        counts
    });
    assert_eq!(counts, [MESSAGES; 4]);
}

/// Each message races with its receiver's falling asleep, and one lost wake-up hangs both shards.
#[test]
fn shards_never_miss_a_wake_up() {
    const ROUNDS: u32 = 3000;
    for busy_poll in [Duration::ZERO, Duration::from_micros(10)] {
        let ((to_left, left), (to_right, right)) = (mailbox::<u32>().unwrap(), mailbox().unwrap());
        to_left.send(0);
        let players = [(left, to_right), (right, to_left)].map(|(mailbox, other)| {
            thread::spawn(move || {
                on_shard_with(Options { busy_poll, ..Options::default() }, async move |reactor| {
                    let (inbox, mut last) = (reactor.inbox(mailbox), 0);
                    for _ in 0..ROUNDS {
                        last = inbox.next().await;
                        other.send(last + 1);
                    }
                    last
                })
            })
        });
        assert_eq!(players.map(|player| player.join().unwrap()), [2 * ROUNDS - 2, 2 * ROUNDS - 1]);
    }
}

#[test]
fn a_busy_polling_shard_does_not_sleep() {
    let (sender, mailbox) = mailbox().unwrap();
    let (ready, waiting) = mpsc::channel();
    thread::spawn(move || waiting.recv().map(|()| sender.send(())));
    let stats = on_shard_with(Options { busy_poll: PATIENCE, ..Options::default() }, async move |reactor| {
        ready.send(()).unwrap();
        reactor.inbox(mailbox).next().await;
        reactor.env().runtime.sleep(Duration::from_millis(3)).await;
        reactor.stats()
    });
    assert_eq!(stats.usage.idle, Duration::ZERO);
}

#[test]
fn messages_to_a_dropped_mailbox_are_dropped() {
    let ((sender, mailbox), message) = (mailbox().unwrap(), Arc::new(()));
    sender.send(message.clone());
    drop(mailbox);
    sender.send(message.clone());
    assert_eq!(Arc::strong_count(&message), 1);
}

#[test]
fn a_shard_runs_on_its_cpu_alone() {
    let cpus = || {
        let set = sched_getaffinity(Pid::from_raw(0)).unwrap();
        (0..CpuSet::count()).filter(|cpu| set.is_set(*cpu).unwrap()).collect::<Vec<_>>()
    };
    let cpu = *cpus().last().unwrap();
    assert_eq!(on_shard_with(Options { cpu: Some(cpu), ..Options::default() }, async move |_| cpus()), [cpu]);
}

#[test]
fn a_cpu_that_does_not_exist_is_named() {
    let error = spawn(Options { cpu: Some(1000), ..Options::default() }, |_| async {}).err().unwrap();
    assert!(matches!(error, ReactorError::Cpu { cpu: 1000, .. }), "{error}");
}

#[test]
fn a_panic_in_any_task_reaches_the_join() {
    let shard = spawn(Options::default(), |reactor| async move {
        reactor.env().runtime.spawn(Priority::Background, Box::pin(async { panic!("on purpose") }));
        reactor.env().runtime.sleep(PATIENCE).await;
    });
    assert!(shard.unwrap().join().is_err());
}
