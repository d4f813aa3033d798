//! The tree of names, and which changes to it a power loss may undo.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::mem;
use std::path::{Component, Path, PathBuf};
use std::rc::{Rc, Weak};

use fastrand::Rng;

use super::contents::Contents;
use super::operations::Handle;
use crate::env::{DirEntry, Open};

const ROOT: usize = 0;

#[derive(Default)]
pub(super) struct Inode {
    pub contents: RefCell<Contents>,
    pub handles: RefCell<Vec<Weak<Handle>>>,
}

#[derive(Clone)]
enum Node {
    File(Rc<Inode>),
    /// An index into [`Names::dirs`].
    Dir(usize),
}

#[derive(Default)]
struct Dir {
    visible: BTreeMap<String, Node>,
    durable: BTreeMap<String, Node>,
}

/// A folder and a name in it.
type Place = (usize, String);

/// Edits that survive together or not at all.
type Change = Vec<(Place, Option<Node>)>;

pub(super) struct Names {
    dirs: Vec<Dir>,
    unsynced: Vec<Change>,
}

impl Names {
    pub fn new() -> Names {
        Names { dirs: vec![Dir::default()], unsynced: Vec::new() }
    }

    pub fn require(&self, path: &Path) -> io::Result<()> {
        self.find(path).map(drop)
    }

    pub fn file(&self, path: &Path) -> io::Result<Rc<Inode>> {
        match self.find(path)? {
            Node::File(inode) => Ok(inode),
            Node::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn open(&mut self, path: &Path, open: Open) -> io::Result<Rc<Inode>> {
        if open != Open::Existing && self.find(path).is_err() {
            self.change(vec![(self.place(path)?, Some(Node::File(Rc::default())))]);
        }
        self.file(path)
    }

    pub fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        if self.find(path).is_err() {
            self.change(vec![(self.place(path)?, Some(Node::Dir(self.dirs.len())))]);
            self.dirs.push(Dir::default());
        }
        self.dir(path).map(drop).map_err(|_| ErrorKind::AlreadyExists.into())
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        let entry = |(name, node): (&String, &Node)| match node {
            Node::File(inode) => DirEntry { name: name.clone(), is_dir: false, len: inode.contents.borrow().len() },
            Node::Dir(_) => DirEntry { name: name.clone(), is_dir: true, len: 0 },
        };
        Ok(self.dirs[self.dir(path)?].visible.iter().map(entry).collect())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (node, source, target) = (self.find(from)?, self.place(from)?, self.place(to)?);
        match (&node, self.find(to)) {
            _ if source == target => return Ok(()),
            _ if to.starts_with(from) => return Err(ErrorKind::InvalidInput.into()),
            (Node::File(_), Ok(Node::Dir(_))) => return Err(ErrorKind::IsADirectory.into()),
            (Node::Dir(_), Ok(_)) => self.require_empty(to)?,
            _ => {}
        }
        self.change(vec![(source, None), (target, Some(node))]);
        Ok(())
    }

    pub fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        self.file(path)?;
        self.change(vec![(self.place(path)?, None)]);
        Ok(())
    }

    pub fn remove_dir(&mut self, path: &Path) -> io::Result<()> {
        self.require_empty(path)?;
        self.change(vec![(self.place(path)?, None)]);
        Ok(())
    }

    /// Keeps the changes in one folder, and the earlier ones elsewhere that a move into or out of it builds on.
    pub fn sync_dir(&mut self, path: &Path) -> io::Result<()> {
        let dir = self.dir(path)?;
        let (mut needed, mut kept) = (BTreeSet::new(), Vec::new());
        for change in mem::take(&mut self.unsynced).into_iter().rev() {
            if change.iter().any(|(place, _)| place.0 == dir || needed.contains(place)) {
                needed.extend(change.iter().map(|(place, _)| place.clone()));
                kept.push(change);
            } else {
                self.unsynced.push(change);
            }
        }
        self.unsynced.reverse();
        kept.into_iter().rev().for_each(|change| self.keep(change));
        Ok(())
    }

    /// Any change may be lost, and with it the later ones to the same names.
    pub fn power_loss(&mut self, rng: &mut Rng) {
        let survival_percent = [0, 50, 90, 100][rng.usize(..4)];
        let mut lost = BTreeSet::new();
        for change in mem::take(&mut self.unsynced) {
            if rng.u8(..100) < survival_percent && change.iter().all(|(place, _)| !lost.contains(place)) {
                self.keep(change);
            } else {
                lost.extend(change.into_iter().map(|(place, _)| place));
            }
        }
        self.dirs.iter_mut().for_each(|dir| dir.visible = dir.durable.clone());
    }

    /// Every file, sorted by path.
    pub fn files(&self) -> Vec<(PathBuf, Rc<Inode>)> {
        let mut files = Vec::new();
        self.collect_files(ROOT, Path::new("/"), &mut files);
        files
    }

    fn collect_files(&self, dir: usize, path: &Path, files: &mut Vec<(PathBuf, Rc<Inode>)>) {
        for (name, node) in &self.dirs[dir].visible {
            match node {
                Node::File(inode) => files.push((path.join(name), inode.clone())),
                Node::Dir(inner) => self.collect_files(*inner, &path.join(name), files),
            }
        }
    }

    fn find(&self, path: &Path) -> io::Result<Node> {
        path.components().try_fold(Node::Dir(ROOT), |node, component| match (node, component) {
            (Node::File(_), _) => Err(ErrorKind::NotADirectory.into()),
            (Node::Dir(dir), Component::Normal(name)) => {
                self.dirs[dir].visible.get(&*name.to_string_lossy()).cloned().ok_or(ErrorKind::NotFound.into())
            }
            (_, Component::ParentDir) => Err(ErrorKind::InvalidInput.into()),
            (node, _) => Ok(node),
        })
    }

    fn dir(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::Dir(dir) => Ok(dir),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn place(&self, path: &Path) -> io::Result<Place> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.dir(parent)?, name.to_string_lossy().into_owned()))
    }

    fn require_empty(&self, path: &Path) -> io::Result<()> {
        if self.dirs[self.dir(path)?].visible.is_empty() { Ok(()) } else { Err(ErrorKind::DirectoryNotEmpty.into()) }
    }

    fn change(&mut self, change: Change) {
        for ((dir, name), node) in change.clone() {
            assign(&mut self.dirs[dir].visible, name, node);
        }
        self.unsynced.push(change);
    }

    fn keep(&mut self, change: Change) {
        for ((dir, name), node) in change {
            assign(&mut self.dirs[dir].durable, name, node);
        }
    }
}

fn assign(entries: &mut BTreeMap<String, Node>, name: String, node: Option<Node>) {
    match node {
        Some(node) => entries.insert(name, node),
        None => entries.remove(&name),
    };
}
