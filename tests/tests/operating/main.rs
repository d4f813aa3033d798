//! What an operator uses: metrics, logs, the command line and the console.

mod balancing;
mod cli;
mod console;
mod lag;
mod logs;
mod metrics;
mod monitoring;
mod packaging;
mod rights;
mod tune;
