//! Finds the programs to compare: Bobbin, the newest Java and Kafka's jars.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::child::Child;
use crate::host::cpu;

const POM: &str = include_str!("../../../tests/clients/kafka/pom.xml");
const COPY_DEPENDENCIES: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(900);
/// What Kafka 4's broker and tools need.
const OLDEST_JAVA: u32 = 17;

pub struct Bobbin {
    program: PathBuf,
    pub version: String,
}

impl Bobbin {
    /// By default, the one that was built with this program.
    pub fn find(chosen: Option<&Path>) -> Result<Self> {
        let program = match chosen {
            Some(program) => program.to_owned(),
            None => env::current_exe()?.with_file_name("bobbin"),
        };
        let advice = "build it with `cargo build --release`, or name it with --bobbin";
        let output = Command::new(&program).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}: {advice}", program.display()))?;
        let output = String::from_utf8_lossy(&output.stdout);
        let version = output.trim().strip_prefix("bobbin ");
        let version = version.with_context(|| format!("{} is not Bobbin: {advice}", program.display()))?.to_owned();
        Ok(Self { program, version })
    }

    /// Judged by the folder that Cargo put it in.
    pub fn is_debug_build(&self) -> bool {
        self.program.canonicalize().is_ok_and(|program| program.parent().is_some_and(|at| at.ends_with("debug")))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // Bobbin takes these variables as settings.
        let is_setting = |name: &OsString| name.as_encoded_bytes().starts_with(b"KAFKA_") || name == "CLUSTER_ID";
        for name in env::vars_os().map(|(name, _)| name).filter(is_setting) {
            command.env_remove(name);
        }
        command
    }
}

pub struct Kafka {
    java: Java,
    libs: PathBuf,
    pub version: String,
}

impl Kafka {
    pub fn find(java_home: Option<&Path>, libs: Option<&Path>) -> Result<Self> {
        let java = Java::find(java_home)?;
        let libs = libs.map_or_else(download, |libs| Ok(libs.to_owned()))?;
        let jars = fs::read_dir(&libs).with_context(|| format!("cannot read {}", libs.display()))?;
        let version = jars.flatten().find_map(|jar| broker_version(jar.file_name().to_str()?).map(str::to_owned));
        let version = version.with_context(|| format!("{} holds no kafka_2.13-*.jar", libs.display()))?;
        Ok(Self { version: format!("{version} on {}", java.name), java, libs })
    }

    pub fn command(&self, jvm_options: &[&str], main_class: &str) -> Command {
        let mut command = Command::new(&self.java.program);
        // A JVM that is killed would leave its file of counters behind, and writes to that file can stall it.
        command.args(jvm_options).arg("-XX:+PerfDisableSharedMem");
        // The perf tools print numbers as the locale has them.
        command.args(["-Duser.language=en", "-Duser.country=US"]);
        command.arg("-cp").arg(self.libs.join("*")).arg(main_class);
        command
    }
}

fn broker_version(jar: &str) -> Option<&str> {
    jar.strip_prefix("kafka_2.13-")?.strip_suffix(".jar")
}

/// Has Maven copy the jars to the user's cache. The folder appears whole or not at all.
fn download() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache =
        cache.context("there is no home folder to keep Kafka's jars in: use --kafka-libs")?.join("bobbin-bench");
    let libs = cache.join(format!("kafka-{}", pinned_version()));
    if libs.is_dir() {
        return Ok(libs);
    }
    eprintln!("fetching Kafka's jars into {}", libs.display());
    let partial = super::scratch::Scratch::create(&cache)?;
    fs::write(partial.path().join("pom.xml"), POM)?;
    let mut maven = Command::new("mvn");
    maven.current_dir(partial.path()).args(["--batch-mode", "--quiet", COPY_DEPENDENCIES, "-DoutputDirectory=libs"]);
    Child::spawn("Maven", maven, &cpu::allowed()?, &partial.path().join("maven.log"))
        .and_then(|maven| maven.finish(DOWNLOAD_PATIENCE))
        .context("cannot fetch Kafka's jars: install Maven, or name a folder that has them with --kafka-libs")?;
    fs::rename(partial.path().join("libs"), &libs).with_context(|| format!("cannot create {}", libs.display()))?;
    Ok(libs)
}

fn pinned_version() -> &'static str {
    let version = POM.split_once("<kafka.version>").and_then(|(_, rest)| rest.split_once('<'));
    version.expect("the pom pins Kafka's version").0
}

struct Java {
    program: PathBuf,
    version: Vec<u32>,
    name: String,
}

impl Java {
    /// By default the newest, since Kafka is fastest on that one.
    fn find(chosen: Option<&Path>) -> Result<Self> {
        let java = match chosen {
            Some(home) => Self::at(home).with_context(|| format!("{} is not the home of a Java", home.display()))?,
            None => installed_javas()
                .filter_map(|home| Self::at(&home))
                .max_by(|one, other| one.version.cmp(&other.version))
                .context("Kafka needs Java: install a JDK, or name one with --java-home")?,
        };
        ensure!(java.version >= vec![OLDEST_JAVA], "Kafka needs Java {OLDEST_JAVA} or later, not {}", java.name);
        Ok(java)
    }

    fn at(home: &Path) -> Option<Self> {
        let program = Some(home.join("bin/java")).filter(|program| program.is_file())?;
        Self::described(program, &fs::read_to_string(home.join("release")).ok()?)
    }

    fn described(program: PathBuf, release: &str) -> Option<Self> {
        let value = |key| release.lines().find_map(|line| Some(line.strip_prefix(key)?.trim_matches('"')));
        let version = value("JAVA_VERSION=")?;
        let maker = value("IMPLEMENTOR=").map(|maker| format!(" ({maker})")).unwrap_or_default();
        let numbers = version.split(['.', '-', '_']).map_while(|number| number.parse().ok()).collect();
        Some(Self { program, version: numbers, name: format!("Java {version}{maker}") })
    }
}

fn installed_javas() -> impl Iterator<Item = PathBuf> {
    let packaged = fs::read_dir("/usr/lib/jvm").into_iter().flatten().flatten().map(|home| home.path());
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).find_map(|folder| folder.join("java").canonicalize().ok());
    let on_path = on_path.and_then(|java| Some(java.parent()?.parent()?.to_owned()));
    packaged.chain(on_path).chain(env::var_os("JAVA_HOME").map(PathBuf::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn javas_are_ordered_by_number_and_not_by_text() {
        let java = |release| Java::described(PathBuf::new(), release).unwrap();
        let newest = java("IMPLEMENTOR=\"Someone\"\nJAVA_VERSION_DATE=\"2026-01-20\"\nJAVA_VERSION=\"25.0.10\"\n");
        assert_eq!(newest.name, "Java 25.0.10 (Someone)");
        for older in ["JAVA_VERSION=\"25.0.9\"", "JAVA_VERSION=\"9\"", "JAVA_VERSION=\"1.8.0_402\""] {
            assert!(java(older).version < newest.version, "{older}");
        }
        assert!(Java::described(PathBuf::new(), "OS_NAME=\"Linux\"").is_none());
    }

    #[test]
    fn kafkas_version_comes_from_the_brokers_jar() {
        assert_eq!(broker_version(&format!("kafka_2.13-{}.jar", pinned_version())), Some("4.4.0"));
        assert_eq!(broker_version("kafka-clients-4.4.0.jar"), None);
    }
}
