//! The same expectations of the real disk and the simulated one, so that what passes in simulation means something.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;

use bobbin_storage::env::{AlignedBuf, BLOCK_BYTES, Caching, DirEntry, Disk, Env, File, Open, Written};
use bobbin_storage::sim::Sim;
use bytes::Bytes;

use super::{on_shard, start};

const BLOCK: u64 = BLOCK_BYTES as u64;

#[test]
fn the_real_disk_conforms() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().to_owned();
    on_shard(async move |reactor| conforms(reactor.env(), &root).await);
}

#[test]
fn the_simulated_disk_conforms() {
    for seed in 0..5 {
        let sim = Sim::new(seed);
        sim.block_on(conforms(sim.process(&sim.disk()).env(), Path::new("/")));
    }
}

#[test]
fn a_shard_leaves_no_file_open() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    on_shard(async move |reactor| {
        let disk = reactor.env().disk;
        let _kept = disk.open(&path, Open::OrCreate, Caching::Direct).await.unwrap();
        start(disk.open(&path, Open::OrCreate, Caching::Direct).as_mut()).await;
    });
    let mut targets = std::fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|fd| fd.path().read_link());
    assert!(!targets.any(|target| target.starts_with(dir.path())));
}

async fn conforms(env: Env, root: &Path) {
    names(&*env.disk, root).await;
    refusals(&*env.disk, root).await;
    for caching in [Caching::Direct, Caching::Buffered] {
        for written in [Written::ToKernel, Written::Durably] {
            let path = root.join(format!("{caching:?}-{written:?}"));
            let file = env.disk.open(&path, Open::OrCreate, caching).await.unwrap();
            contents(&file, written).await;
            lengths(&file).await;
            dropped_write(&env, &file, written).await;
        }
    }
    let space = env.disk.space(root).await.unwrap();
    assert!(0 < space.free_bytes && space.free_bytes < space.total_bytes);
}

async fn names(disk: &dyn Disk, root: &Path) {
    let (old, new) = (root.join("old"), root.join("new"));
    disk.create_dir(&old).await.unwrap();
    disk.create_dir(&old).await.unwrap();
    disk.create_dir(&old.join("z")).await.unwrap();
    let file = disk.open(&old.join("b"), Open::OrCreate, Caching::Buffered).await.unwrap();
    file.write_at(1, vec!["ab".into(), Bytes::new(), "c".into()], Written::ToKernel).await.unwrap();
    disk.open(&old.join("a"), Open::OrCreate, Caching::Buffered).await.unwrap();
    disk.rename(&old.join("b"), &old.join("a")).await.unwrap();
    disk.rename(&old, &new).await.unwrap();
    disk.sync_dir(root).await.unwrap();
    let entry = |name: &str, is_dir, len| DirEntry { name: name.into(), is_dir, len };
    assert_eq!(disk.list(&new).await.unwrap(), [entry("a", false, 4), entry("z", true, 0)]);
    assert_eq!(disk.open(&new.join("a"), Open::OrCreate, Caching::Buffered).await.unwrap().size().await.unwrap(), 4);

    disk.remove_file(&new.join("a")).await.unwrap();
    disk.remove_dir(&new.join("z")).await.unwrap();
    assert_eq!(disk.list(&new).await.unwrap(), []);
    assert_eq!(read(&file, 0, 10).await, b"\0abc", "an open file outlives its name");
}

async fn refusals(disk: &dyn Disk, root: &Path) {
    fn kind<T>(result: io::Result<T>) -> Option<ErrorKind> {
        result.err().map(|error| error.kind())
    }
    let (dir, file, missing) = (root.join("dir"), root.join("dir/file"), root.join("missing"));
    disk.create_dir(&dir).await.unwrap();
    disk.open(&file, Open::OrCreate, Caching::Buffered).await.unwrap();
    let not_found = [
        kind(disk.open(&missing, Open::Existing, Caching::Direct).await),
        kind(disk.open(&missing.join("file"), Open::OrCreate, Caching::Direct).await),
        kind(disk.create_dir(&missing.join("dir")).await),
        kind(disk.list(&missing).await),
        kind(disk.rename(&missing, &file).await),
        kind(disk.remove_file(&missing).await),
        kind(disk.remove_dir(&missing).await),
        kind(disk.sync_dir(&missing).await),
        kind(disk.space(&missing).await),
    ];
    assert_eq!(not_found, [Some(ErrorKind::NotFound); 9]);
    assert_eq!(kind(disk.create_dir(&file).await), Some(ErrorKind::AlreadyExists));
    assert_eq!(kind(disk.remove_dir(&dir).await), Some(ErrorKind::DirectoryNotEmpty));
    assert_eq!(kind(disk.remove_file(&dir).await), Some(ErrorKind::IsADirectory));
    assert_eq!(kind(disk.open(&dir, Open::Existing, Caching::Buffered).await), Some(ErrorKind::IsADirectory));
    assert_eq!(kind(disk.list(&file).await), Some(ErrorKind::NotADirectory));
}

/// More parts than one system call takes.
fn many_blocks() -> Vec<Bytes> {
    let block = |byte: u8| {
        let mut buffer = AlignedBuf::with_capacity(BLOCK_BYTES);
        buffer.extend_from_slice(&[byte; BLOCK_BYTES]);
        buffer.freeze()
    };
    (1..=251).map(block).cycle().take(1100).collect()
}

async fn contents(file: &Rc<dyn File>, written: Written) {
    let parts = many_blocks();
    let expected = [vec![0; BLOCK_BYTES], parts.concat()].concat();
    file.write_at(BLOCK, parts, written).await.unwrap();
    file.write_at(1 << 30, vec![Bytes::new()], written).await.unwrap();
    file.sync().await.unwrap();
    assert_eq!(file.size().await.unwrap(), expected.len() as u64);
    assert!(read(file, 0, expected.len() + BLOCK_BYTES).await == expected);
    assert!(read(file, 1 << 30, BLOCK_BYTES).await.is_empty());
}

async fn lengths(file: &Rc<dyn File>) {
    file.set_len(BLOCK + 3).await.unwrap();
    file.allocate(0).await.unwrap();
    file.allocate(BLOCK).await.unwrap();
    assert_eq!(read(file, BLOCK, 2 * BLOCK_BYTES).await, [1, 1, 1]);
    file.allocate(BLOCK + 5).await.unwrap();
    assert_eq!(read(file, BLOCK, BLOCK_BYTES).await, [1, 1, 1, 0, 0]);
    file.set_len(0).await.unwrap();
}

async fn dropped_write(env: &Env, file: &Rc<dyn File>, written: Written) {
    let parts = many_blocks();
    let expected = parts.concat();
    drop(futures_util::FutureExt::now_or_never(file.write_at(0, parts, written)));
    while file.size().await.unwrap() < expected.len() as u64 {
        env.runtime.yield_now().await;
    }
    assert!(read(file, 0, expected.len()).await == expected);
}

async fn read(file: &Rc<dyn File>, position: u64, len: usize) -> Vec<u8> {
    file.read_at(position, len, AlignedBuf::with_capacity(len)).await.unwrap().to_vec()
}
