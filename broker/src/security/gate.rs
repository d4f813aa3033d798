//! What one listener asks of those who come in, and what this node shows at that listener on other nodes.

use std::sync::Arc;
use std::time::Duration;

use bobbin_security::sasl::{self, Mechanism, jaas};
use bobbin_security::{Properties, Protocol, tls};
use bobbin_settings::{ListenerSettings, Route, SettingsError, keys, read_small_file};

/// The accepting end. A connection keeps what it came in with, whatever is reloaded later.
pub(crate) struct Gate {
    pub protocol: Protocol,
    pub tls: Option<Arc<tls::Server>>,
    /// Empty without SASL.
    pub sasl: Vec<Arc<Offer>>,
    pub failure_delay: Duration,
    pub max_login_bytes: usize,
    /// For the TLS handshake and the login together.
    pub login_timeout: Duration,
}

/// One mechanism of a listener.
pub(crate) struct Offer {
    pub mechanism: Mechanism,
    pub server: sasl::Server,
    pub max_reauth: Option<Duration>,
    made_from: Properties,
}

/// The dialling end.
#[derive(Default)]
pub(crate) struct Pass {
    pub tls: Option<Arc<tls::Client>>,
    pub sasl: Option<Arc<sasl::Client>>,
}

/// A listener's name stands for a gate on this node, for a route to other nodes, or for both.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub listener: ListenerSettings<'a>,
    pub is_open: bool,
    pub route: Option<Route<'a>>,
}

/// Both ends of a listener. They share stores, so they are reloaded together.
pub(super) struct Door {
    pub name: String,
    pub gate: Option<Arc<Gate>>,
    pub pass: Option<Arc<Pass>>,
    pub inputs: Inputs,
}

/// All that a door is made from and that can change.
#[derive(PartialEq)]
pub(super) struct Inputs {
    pub stores: Option<Stores>,
    offers: Vec<(Mechanism, Properties)>,
    login: Option<(Mechanism, Properties)>,
}

#[derive(PartialEq)]
pub(super) struct Stores {
    pub properties: Properties,
    /// Times of change would miss a quick second write, and stores are small.
    contents: [Option<Vec<u8>>; 2],
}

impl Inputs {
    /// Files are read here before they are loaded, so a change in between shows the next time.
    pub fn gather(Plan { listener, is_open, route }: Plan) -> Result<Inputs, SettingsError> {
        let with_settings = |mechanism| listener.for_mechanism(mechanism).sasl().map(|it| (mechanism, it));
        let offered = if is_open { listener.mechanisms()? } else { Vec::new() };
        Ok(Inputs {
            stores: listener.protocol().has_tls().then(|| listener.tls().map(Stores::read)).transpose()?,
            offers: offered.into_iter().map(with_settings).collect::<Result<_, _>>()?,
            login: route.map(|route| route.mechanism()).transpose()?.flatten().map(with_settings).transpose()?,
        })
    }
}

impl Stores {
    fn read(properties: Properties) -> Stores {
        let read = |key| read_small_file(properties.text(key)?.as_ref()).ok();
        Stores { contents: ["ssl.keystore.location", "ssl.truststore.location"].map(read), properties }
    }
}

impl Door {
    /// Blocks. Mechanisms that have not changed are taken from `old`, with the keys and tokens that they hold: a new
    /// certificate must not depend on an OAuth provider being up.
    pub fn load(plan: Plan, inputs: Inputs, jaas: &jaas::File, old: Option<&Door>) -> Result<Door, SettingsError> {
        let (listener, section) = (plan.listener, jaas.server(plan.listener.name()));
        let old_offers = old.and_then(|old| old.gate.as_ref()).map_or(&[][..], |gate| &gate.sasl);
        let old_login =
            old.filter(|old| old.inputs.login == inputs.login).and_then(|old| old.pass.as_ref()?.sasl.clone());
        let gate = plan.is_open.then(|| Gate::load(listener, &inputs, section, old_offers)).transpose()?;
        let pass = plan.route.map(|_| Pass::load(listener, &inputs, section, old_login)).transpose()?;
        Ok(Door { name: listener.name().to_owned(), gate: gate.map(Arc::new), pass: pass.map(Arc::new), inputs })
    }

    pub fn tls_server(&self) -> Option<&tls::Server> {
        self.gate.as_ref()?.tls.as_deref()
    }
}

impl Gate {
    fn load(
        listener: ListenerSettings,
        inputs: &Inputs,
        jaas: Option<&jaas::Section>,
        old_offers: &[Arc<Offer>],
    ) -> Result<Gate, SettingsError> {
        let tls = inputs.stores.as_ref().map(|stores| tls::Server::new(&stores.properties)).transpose();
        let offer = |(mechanism, properties): &(Mechanism, Properties)| {
            let kept = old_offers.iter().find(|old| old.mechanism == *mechanism && old.made_from == *properties);
            kept.cloned().map_or_else(|| Offer::load(listener, *mechanism, properties, jaas).map(Arc::new), Ok)
        };
        Ok(Gate {
            protocol: listener.protocol(),
            tls: tls.map_err(|error| listener.blame(error))?.map(Arc::new),
            sasl: inputs.offers.iter().map(offer).collect::<Result<_, _>>()?,
            failure_delay: Duration::from_millis(listener.get(&keys::CONNECTION_FAILED_AUTHENTICATION_DELAY_MS) as u64),
            max_login_bytes: listener.get(&keys::SASL_SERVER_MAX_RECEIVE_SIZE) as usize,
            login_timeout: Duration::from_millis(listener.get(&keys::CONNECTIONS_MAX_LOGIN_MS) as u64),
        })
    }
}

impl Offer {
    fn load(
        listener: ListenerSettings,
        mechanism: Mechanism,
        properties: &Properties,
        jaas: Option<&jaas::Section>,
    ) -> Result<Offer, SettingsError> {
        let listener = listener.for_mechanism(mechanism);
        let server = sasl::Server::new(mechanism, properties, jaas).map_err(|error| listener.blame(error))?;
        let reauth_ms = listener.get(&keys::CONNECTIONS_MAX_REAUTH_MS);
        let max_reauth = (reauth_ms > 0).then(|| Duration::from_millis(reauth_ms as u64));
        Ok(Offer { mechanism, server, max_reauth, made_from: properties.clone() })
    }
}

impl Pass {
    fn load(
        listener: ListenerSettings,
        inputs: &Inputs,
        jaas: Option<&jaas::Section>,
        old_login: Option<Arc<sasl::Client>>,
    ) -> Result<Pass, SettingsError> {
        let tls = inputs.stores.as_ref().map(|stores| tls::Client::new(&stores.properties)).transpose();
        let login = |(mechanism, properties): &(Mechanism, Properties)| {
            let new = || sasl::Client::new(*mechanism, properties, jaas).map(Arc::new);
            old_login.map_or_else(new, Ok).map_err(|error| listener.for_mechanism(*mechanism).blame(error))
        };
        Ok(Pass {
            tls: tls.map_err(|error| listener.blame(error))?.map(Arc::new),
            sasl: inputs.login.as_ref().map(login).transpose()?,
        })
    }
}
