//! Instruction counts, from the gungraun benchmark of `bench/micro`.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::report::model::{Metric, Row, Run};

pub const ROW_PREFIX: &str = "instructions/";

/// Runs the benchmark program, and gives a row for each of its cases.
pub fn count(program: &Path, subject: &str) -> Result<Vec<Row>> {
    let home = tempfile::tempdir()?;
    let mut command = Command::new(program.canonicalize()?);
    // gungraun and valgrind take options from the environment, and from files in the home and the current folder.
    command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).current_dir(home.path());
    command
        .args(["--bench", "--output-format=json", "--home"])
        .arg(home.path())
        .arg("--workspace-root")
        .arg(home.path());
    // Valgrind lays out memory itself, and a container may not let a process turn randomisation off.
    command.arg("--allow-aslr=yes");
    let summaries = output(command).context("cannot count instructions, which takes valgrind and gungraun-runner")?;
    let rows: Vec<_> = summaries.lines().map(|summary| row(summary, subject)).collect::<Result<_>>()?;
    ensure!(!rows.is_empty(), "{} counted nothing", program.display());
    Ok(rows)
}

fn row(summary: &str, subject: &str) -> Result<Row> {
    let summary: Value = serde_json::from_str(summary).context("gungraun printed something other than JSON")?;
    let name = summary["id"].as_str().context("gungraun's summary names no case")?;
    let count = summary.pointer("/profiles/0/data/total/metrics/Ir/values/new").and_then(Value::as_f64);
    // Zero would pass any gate. It means that callgrind never saw the function that it was to count.
    let count =
        count.filter(|&count| count > 0.0).with_context(|| format!("no instructions were counted in {name}"))?;
    let run = Run { subject: subject.to_owned(), figures: [(Metric::Instructions, count)].into(), ..Run::default() };
    Ok(Row { id: format!("{ROW_PREFIX}{name}"), title: name.replace('_', " "), runs: vec![run], ..Row::default() })
}

/// All that a count depends on besides the source.
pub fn toolchain(program: &Path) -> Result<String> {
    let bytes = fs::read(program).with_context(|| format!("cannot read {}", program.display()))?;
    let compiler = compiler(&bytes).with_context(|| format!("{} does not name its compiler", program.display()))?;
    let ask = |program: &str, argument: &str| {
        let mut command = Command::new(program);
        command.arg(argument);
        output(command)
    };
    let (libc, valgrind) = (ask("getconf", "GNU_LIBC_VERSION")?, ask("valgrind", "--version")?);
    Ok(format!("rustc {compiler}, {}, {}, {}", processor(), libc.trim(), valgrind.trim()))
}

/// rustc signs the `.comment` section of what it builds.
fn compiler(program: &[u8]) -> Option<&str> {
    let signature = program.rsplit(|&byte| byte == 0).find_map(|text| text.strip_prefix(b"rustc version "))?;
    str::from_utf8(signature).ok()?.split(' ').next()
}

/// Valgrind shows every x86 processor with AVX2 as one and the same model, so the same routines are chosen on all.
fn processor() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        return "x86_64 with AVX2";
    }
    env::consts::ARCH
}

fn output(mut command: Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} ended with {}:\n{}", output.status, complaint.trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(count: u64) -> String {
        let total = serde_json::json!({"metrics": {"Ir": {"values": {"new": count}}}});
        serde_json::json!({"id": "decode", "profiles": [{"data": {"total": total}}]}).to_string()
    }

    #[test]
    fn a_summary_becomes_a_row() {
        let row = row(&summary(1234), "bobbin").unwrap();
        assert_eq!((&*row.id, row.figures("bobbin", Metric::Instructions)), ("instructions/decode", vec![1234.0]));
    }

    #[test]
    fn a_count_that_is_zero_or_absent_is_an_error() {
        for summary in [&summary(0), r#"{"id": "decode"}"#, "[]", "error"] {
            assert!(row(summary, "bobbin").is_err(), "{summary}");
        }
    }

    #[test]
    fn the_compiler_is_read_from_the_program() {
        assert_eq!(compiler(b"\x7fELF\0GCC: 12\0rustc version 1.95.0 (5980 2026-04-14)\0.text\0"), Some("1.95.0"));
        assert_eq!(compiler(b"#!/bin/sh"), None);
    }
}
