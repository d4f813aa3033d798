//! One partition of many bytes, in segments of the default size.

use std::fs;

use anyhow::Result;

use super::figures::{Figures, Growth};
use super::history::{BATCHES_PER_MIB, History};
use super::trial::{Cost, Trial};

const APPENDED_MIB: u32 = 128;
/// Too little to cause a checkpoint, so that a start has to recover all of it.
const UNFLUSHED_MIB: u32 = 16;

pub fn run(trial: &Trial, figures: &mut Figures) -> Result<()> {
    let [appended_mib, unflushed_mib] = [APPENDED_MIB, UNFLUSHED_MIB].map(|mib| trial.repeats(mib));
    let broker = &mut trial.start(&[])?;
    let mut history = History::create(broker, &[], trial.size * BATCHES_PER_MIB)?;
    figures.cost("Store it all", Growth::Linear, history.append(broker, trial.size * BATCHES_PER_MIB)?);
    let append = Cost::median(|| history.append(broker, appended_mib * BATCHES_PER_MIB))?;
    figures.cost(&format!("Append {appended_mib} MiB more"), Growth::Flat, append);
    figures.bytes("Memory after the appends", Growth::Flat, broker.memory_bytes()?);

    figures.cost("Start after a clean stop", Growth::Flat, Cost::median(|| history.restart(broker))?);
    figures.bytes("Memory after the start", Growth::Flat, broker.memory_bytes()?);
    let recovery = Cost::median(|| {
        history.append(broker, unflushed_mib * BATCHES_PER_MIB)?;
        broker.kill();
        history.start(broker)
    })?;
    figures.cost(&format!("Start after kill -9, with {unflushed_mib} MiB new"), Growth::Flat, recovery);

    history.measure_seeks(trial, broker, figures)?;
    // The pages of the indexes that seeks have read stay for a while, within their share of the memory.
    figures.bytes("Memory after the seeks", Growth::Linear, broker.memory_bytes()?);
    let index_bytes = history.indexes(broker)?.into_iter().map(|path| Ok(fs::metadata(path)?.len()));
    figures.bytes("Indexes on the disk", Growth::Linear, index_bytes.sum::<Result<_>>()?);
    Ok(())
}
