//! Lets a disk operation of several steps end, even if whoever began it has gone.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bobbin_storage::env::{LocalFuture, Priority, Runtime};

use crate::reactor::driver::Driver;

/// If it is dropped midway, a task of its own takes the remaining ones.
pub(super) struct Unstoppable<T: 'static> {
    driver: Rc<Driver>,
    steps: Option<LocalFuture<T>>,
    midway: bool,
}

impl<T> Unstoppable<T> {
    pub fn boxed(driver: &Rc<Driver>, steps: impl Future<Output = T> + 'static) -> LocalFuture<T> {
        Box::pin(Unstoppable { driver: driver.clone(), steps: Some(Box::pin(steps)), midway: false })
    }
}

impl<T> Future for Unstoppable<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let poll = self.steps.as_mut().expect("present until dropped").as_mut().poll(cx);
        self.midway = poll.is_pending();
        poll
    }
}

impl<T> Drop for Unstoppable<T> {
    fn drop(&mut self) {
        if let Some(steps) = self.steps.take().filter(|_| self.midway) {
            self.driver.spawn(Priority::Foreground, Box::pin(async { drop(steps.await) }));
        }
    }
}
