//! The doors of all listeners, and their renewal when files or settings change.

use std::sync::{Arc, Mutex, RwLock};

use bobbin_security::sasl::jaas;
use bobbin_settings::{BrokerSettings, SettingsError, read_jaas_file};

use super::gate::{Door, Inputs, Plan};
use super::succession;

/// Whether anyone relies on what the doors show now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The node has just learnt its dynamic settings, which rank above the ones that it began with.
    Starting,
    Serving,
}

/// Which listeners there are is fixed at the start. All but `find` block, and only one thread may renew.
pub(super) struct Doors {
    /// Read once, as in Kafka: an operator who edits it ahead of a rolling restart must not lock nodes out.
    jaas: jaas::File,
    /// In the order of [`plans`].
    slots: Vec<Slot>,
}

struct Slot {
    door: RwLock<Arc<Door>>,
    /// Why the last renewal failed, so that the log says it once.
    complaint: Mutex<Option<SettingsError>>,
}

impl Doors {
    pub fn load(settings: &BrokerSettings) -> Result<Doors, SettingsError> {
        let jaas = read_jaas_file(settings)?;
        let slot = |plan: Plan| {
            let door = Door::load(plan, Inputs::gather(plan)?, &jaas, None)?;
            if let Some(why) = succession::fault_between_nodes(&door) {
                tracing::warn!("listener {}: two nodes with these stores cannot connect: {why}", door.name);
            }
            Ok(Slot { door: RwLock::new(Arc::new(door)), complaint: Mutex::default() })
        };
        let slots = plans(settings).into_iter().map(slot).collect::<Result<_, SettingsError>>()?;
        Ok(Doors { jaas, slots })
    }

    pub fn find(&self, listener: &str) -> Option<Arc<Door>> {
        self.slots.iter().map(Slot::door).find(|door| door.name == listener)
    }

    /// Says whether [`Doors::renew`] would take these settings.
    pub fn rehearse(&self, settings: &BrokerSettings) -> Result<(), SettingsError> {
        let mut pairs = self.slots.iter().zip(plans(settings));
        pairs.try_for_each(|(slot, plan)| self.successor(&slot.door(), plan, Phase::Serving).map(drop))
    }

    /// A listener whose new stores are bad keeps its old ones, and does not hold the others back. Returns the first fault.
    pub fn renew(&self, settings: &BrokerSettings, phase: Phase) -> Option<SettingsError> {
        let mut first_fault = None;
        for (slot, plan) in self.slots.iter().zip(plans(settings)) {
            let mut complaint = slot.complaint.lock().expect("nothing panics with this lock");
            match self.successor(&slot.door(), plan, phase) {
                Ok(None) => *complaint = None,
                Ok(Some(door)) => {
                    *slot.door.write().expect("nothing panics with this lock") = Arc::new(door);
                    *complaint = None;
                    tracing::info!("listener {} has reloaded its security settings", plan.listener.name());
                }
                Err(error) if complaint.as_ref() == Some(&error) => {}
                Err(error) => {
                    tracing::warn!("cannot reload, so the old settings stay in use: {error}");
                    *complaint = Some(error);
                }
            }
            first_fault = first_fault.or_else(|| complaint.clone());
        }
        first_fault
    }

    /// `None` if nothing has changed.
    fn successor(&self, old: &Door, plan: Plan, phase: Phase) -> Result<Option<Door>, SettingsError> {
        let inputs = Inputs::gather(plan)?;
        if inputs == old.inputs {
            return Ok(None);
        }
        let new = Door::load(plan, inputs, &self.jaas, Some(old))?;
        if phase == Phase::Serving {
            succession::check(plan.listener, old, &new)?;
        }
        Ok(Some(new))
    }
}

impl Slot {
    fn door(&self) -> Arc<Door> {
        self.door.read().expect("nothing panics with this lock").clone()
    }
}

pub(super) fn plans(settings: &BrokerSettings) -> Vec<Plan<'_>> {
    let mut plans: Vec<_> =
        settings.open_listeners().map(|listener| Plan { listener, is_open: true, route: None }).collect();
    for route in [true, false].into_iter().filter_map(|to_controller| settings.route(to_controller)) {
        match plans.iter_mut().find(|plan| plan.listener.name() == route.listener.name()) {
            Some(plan) => plan.route = Some(route),
            None => plans.push(Plan { listener: route.listener, is_open: false, route: Some(route) }),
        }
    }
    plans
}
