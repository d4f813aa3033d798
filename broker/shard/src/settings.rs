//! The settings that one shard runs by: those that the node started with, under the dynamic ones of the metadata.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;

use bobbin_cluster::Image;
use bobbin_protocol::NodeId;
use bobbin_settings::{BrokerSettings, Durability, FromValue, Key};

use crate::lifecycle::Allowance;

pub struct Settings {
    current: RefCell<Arc<BrokerSettings>>,
    /// What storage started with. Its share of a dynamic setting is worked out from this.
    pub(crate) allowance: Cell<Option<Allowance>>,
}

impl Settings {
    pub(crate) fn new(started_with: Arc<BrokerSettings>) -> Settings {
        Settings { current: started_with.into(), allowance: Cell::default() }
    }

    /// The value that is in force now.
    pub fn get<T: FromValue>(&self, key: &Key<T>) -> T {
        self.current.borrow().get(key)
    }

    /// All values as they are now. Whoever keeps this misses later changes.
    pub fn current(&self) -> Arc<BrokerSettings> {
        self.current.borrow().clone()
    }

    pub fn log_dirs(&self) -> Vec<PathBuf> {
        self.current.borrow().log_dirs()
    }

    pub fn metadata_log_dir(&self) -> PathBuf {
        self.current.borrow().metadata_log_dir()
    }

    pub fn durability(&self) -> Durability {
        self.current.borrow().durability()
    }

    /// Takes up the dynamic settings that `image` holds for `node`.
    pub(crate) fn follow(&self, image: &Image, node: NodeId) {
        self.current
            .replace_with(|was| was.with_dynamic(image.node_configs(Some(node)), image.node_configs(None)).into());
    }
}
