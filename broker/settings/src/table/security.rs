//! The broker settings for TLS, SASL, ACLs, quotas and limits.

use super::def::*;
use crate::{ClassName, Secret};

const AUTHORIZERS: &[&str] = &["org.apache.kafka.metadata.authorizer.StandardAuthorizer"];

/// Kafka's own classes whose work Bobbin does. Those that take unsigned tokens are left out on purpose.
const SERVER_HANDLERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
    "org.apache.kafka.common.security.scram.internals.ScramServerCallbackHandler",
];
const LOGIN_HANDLERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
];
const RETRIEVERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever",
    "org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever",
    "org.apache.kafka.common.security.oauthbearer.FileJwtRetriever",
];
const VALIDATORS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator",
    "org.apache.kafka.common.security.oauthbearer.BrokerJwtValidator",
    "org.apache.kafka.common.security.oauthbearer.ClientJwtValidator",
];

const NO_LIMIT: &str = "2147483647";

table! {
    from row super::broker::ROWS.len();
    Status::InEffect => {
        SECURITY_INTER_BROKER_PROTOCOL: String = string("security.inter.broker.protocol").or("PLAINTEXT")
            .rule(Rule::AnyCaseOf(&["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"])),
            "Stands for inter.broker.listener.name, where that listener is named after its protocol.";
        CONFIG_PROVIDERS: Vec<String> = list("config.providers").or("").dynamic(),
            "The names of the providers that values may refer to, as ${name:path:key}.";
        DYNAMIC_SECURITY_FALLBACK: bool = boolean("dynamic.security.fallback").or("false").own(),
            "For repairs: a listener whose dynamic security settings cannot be loaded at start opens without them.";

        SSL_KEYSTORE_TYPE: String = string("ssl.keystore.type").or("JKS").dynamic().per_listener(),
            "JKS, PKCS12 or PEM.";
        SSL_KEYSTORE_LOCATION: Option<String> = string("ssl.keystore.location").dynamic().per_listener(),
            "The file with the node's private key and certificate chain.";
        SSL_KEYSTORE_PASSWORD: Option<Secret> = password("ssl.keystore.password").dynamic().per_listener(),
            "That file's password.";
        SSL_KEY_PASSWORD: Option<Secret> = password("ssl.key.password").dynamic().per_listener(),
            "The private key's password, if it has its own.";
        SSL_KEYSTORE_KEY: Option<Secret> = password("ssl.keystore.key").dynamic().per_listener(),
            "The private key as PEM, in place of a file.";
        SSL_KEYSTORE_CERTIFICATE_CHAIN: Option<Secret> = password("ssl.keystore.certificate.chain").dynamic()
            .per_listener(),
            "Its certificate chain as PEM.";
        SSL_TRUSTSTORE_TYPE: String = string("ssl.truststore.type").or("JKS").dynamic().per_listener(),
            "JKS, PKCS12 or PEM.";
        SSL_TRUSTSTORE_LOCATION: Option<String> = string("ssl.truststore.location").dynamic().per_listener(),
            "The file with the certificates to trust. By default, the system's.";
        SSL_TRUSTSTORE_PASSWORD: Option<Secret> = password("ssl.truststore.password").dynamic().per_listener(),
            "That file's password.";
        SSL_TRUSTSTORE_CERTIFICATES: Option<Secret> = password("ssl.truststore.certificates").dynamic().per_listener(),
            "The certificates to trust as PEM, in place of a file.";
        SSL_CLIENT_AUTH: String = string("ssl.client.auth").or("none").one_of(&["required", "requested", "none"])
            .dynamic().per_listener(),
            "Whether clients show a certificate. A SASL_SSL listener heeds it only under its own prefix.";
        SSL_PRINCIPAL_MAPPING_RULES: String = string("ssl.principal.mapping.rules").or("DEFAULT").per_listener(),
            "How a certificate's subject becomes a user name.";
        SSL_ENABLED_PROTOCOLS: Vec<String> = list("ssl.enabled.protocols").or("TLSv1.2,TLSv1.3").dynamic()
            .per_listener(),
            "The versions of TLS to speak.";
        SSL_CIPHER_SUITES: Vec<String> = list("ssl.cipher.suites").or("").dynamic().per_listener(),
            "The cipher suites to allow, by Java's names. By default, all that Bobbin has.";
        SSL_ENDPOINT_IDENTIFICATION_ALGORITHM: String = string("ssl.endpoint.identification.algorithm").or("https")
            .dynamic().per_listener(),
            "Empty turns off the check that another node's certificate names its host.";
        SSL_ALLOW_DN_CHANGES: bool = boolean("ssl.allow.dn.changes").or("false").per_listener(),
            "Whether a certificate that is loaded while the node runs may have another subject.";
        SSL_ALLOW_SAN_CHANGES: bool = boolean("ssl.allow.san.changes").or("false").per_listener(),
            "Whether it may lack one of the old one's alternative names.";

        SASL_ENABLED_MECHANISMS: Vec<String> = list("sasl.enabled.mechanisms").or("GSSAPI").dynamic().per_listener(),
            "Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER. A SASL listener needs it: there is no GSSAPI.";
        SASL_MECHANISM_INTER_BROKER_PROTOCOL: String = string("sasl.mechanism.inter.broker.protocol").or("GSSAPI")
            .dynamic(),
            "The mechanism by which this node logs in to a broker.";
        SASL_MECHANISM_CONTROLLER_PROTOCOL: String = string("sasl.mechanism.controller.protocol").or("GSSAPI"),
            "The mechanism by which this node logs in to a controller.";
        SASL_JAAS_CONFIG: Option<Secret> = password("sasl.jaas.config").dynamic().per_mechanism(),
            "A login module with its users and passwords. It counts only under a mechanism's prefix.";
        JAAS_FILE: Option<String> = string("java.security.auth.login.config").own(),
            "The JAAS file, for mechanisms without sasl.jaas.config. The -D option of this name in KAFKA_OPTS sets it.";
        SASL_SCRAM_FIRST_USERS: Option<Secret> = password("sasl.scram.first.users").own(),
            "Users for a cluster that never had a SCRAM user, as kafka-storage --add-scram takes them, with commas.";
        SASL_SERVER_MAX_RECEIVE_SIZE: i32 = int("sasl.server.max.receive.size").or("524288").at_least(1).per_listener(),
            "The largest request before login.";
        CONNECTIONS_MAX_REAUTH_MS: i64 = long("connections.max.reauth.ms").or("0").per_mechanism(),
            "A client must log in again within this time, and before its token expires. 0 means never.";
        CONNECTION_FAILED_AUTHENTICATION_DELAY_MS: i32 = int("connection.failed.authentication.delay.ms").or("100")
            .at_least(0),
            "How long the answer to a failed login is held back.";
        CONNECTIONS_MAX_LOGIN_MS: i64 = long("connections.max.login.ms").or("30000").at_least(1).own()
            .per_listener(),
            "A connection that has not finished its TLS handshake and its login in this time is closed.";
        SASL_SERVER_CALLBACK_HANDLER_CLASS: Option<ClassName> = class("sasl.server.callback.handler.class")
            .built_in(SERVER_HANDLERS).per_mechanism(),
            "Kafka's own handler for PLAIN, for SCRAM or for signed tokens. Bobbin does the same without it.";
        SASL_LOGIN_CALLBACK_HANDLER_CLASS: Option<ClassName> = class("sasl.login.callback.handler.class")
            .built_in(LOGIN_HANDLERS).per_mechanism(),
            "Kafka's OAuthBearerLoginCallbackHandler. Bobbin does the same without it.";
        SASL_OAUTHBEARER_JWT_VALIDATOR_CLASS: ClassName = class("sasl.oauthbearer.jwt.validator.class")
            .or(VALIDATORS[0]).built_in(VALIDATORS).per_mechanism(),
            "One of Kafka's own validators. Whichever it is, Bobbin checks the signature.";
        SASL_OAUTHBEARER_JWT_RETRIEVER_CLASS: ClassName = class("sasl.oauthbearer.jwt.retriever.class")
            .or(RETRIEVERS[0]).built_in(RETRIEVERS).per_mechanism(),
            "Kafka's default, client credentials or file retriever. The endpoint's scheme decides between them.";
        SASL_OAUTHBEARER_JWKS_ENDPOINT_URL: Option<String> = string("sasl.oauthbearer.jwks.endpoint.url")
            .per_mechanism(),
            "Where the keys that sign tokens are: an https:, http: or file: URL.";
        SASL_OAUTHBEARER_JWKS_ENDPOINT_REFRESH_MS: i64 = long("sasl.oauthbearer.jwks.endpoint.refresh.ms").or("3600000")
            .per_mechanism(),
            "How often to read them again.";
        SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MS: i64 = long("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms")
            .or("100").per_mechanism(),
            "The first pause after a failure to read them.";
        SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MAX_MS: i64 =
            long("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms").or("10000").per_mechanism(),
            "The longest such pause.";
        SASL_OAUTHBEARER_EXPECTED_ISSUER: Option<String> = string("sasl.oauthbearer.expected.issuer").per_mechanism(),
            "The iss claim that a token must have.";
        SASL_OAUTHBEARER_EXPECTED_AUDIENCE: Vec<String> = list("sasl.oauthbearer.expected.audience").or("")
            .per_mechanism(),
            "A token's aud claim must hold one of these.";
        SASL_OAUTHBEARER_ALLOW_UNVERIFIED_ISSUER: bool = boolean("sasl.oauthbearer.allow.unverified.issuer").or("false")
            .per_mechanism(),
            "Whether the expected issuer may be left unset.";
        SASL_OAUTHBEARER_ALLOW_UNVERIFIED_AUDIENCE: bool = boolean("sasl.oauthbearer.allow.unverified.audience")
            .or("false").per_mechanism(),
            "Whether the expected audience may be left unset.";
        SASL_OAUTHBEARER_CLOCK_SKEW_SECONDS: i32 = int("sasl.oauthbearer.clock.skew.seconds").or("30").per_mechanism(),
            "How far the issuer's clock may be from this node's.";
        SASL_OAUTHBEARER_SUB_CLAIM_NAME: String = string("sasl.oauthbearer.sub.claim.name").or("sub").per_mechanism(),
            "The claim that holds the user name.";
        SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL: Option<String> = string("sasl.oauthbearer.token.endpoint.url")
            .per_mechanism(),
            "Where this node gets the token by which it logs in to another.";
        SASL_OAUTHBEARER_CLIENT_CREDENTIALS_CLIENT_ID: Option<String> =
            string("sasl.oauthbearer.client.credentials.client.id").per_mechanism(),
            "The client id that it gives there.";
        SASL_OAUTHBEARER_CLIENT_CREDENTIALS_CLIENT_SECRET: Option<Secret> =
            password("sasl.oauthbearer.client.credentials.client.secret").per_mechanism(),
            "The secret that it gives there.";
        SASL_OAUTHBEARER_SCOPE: Option<String> = string("sasl.oauthbearer.scope").per_mechanism(),
            "The scope that it asks for.";
        SASL_OAUTHBEARER_HEADER_URLENCODE: bool = boolean("sasl.oauthbearer.header.urlencode").or("false").internal()
            .per_mechanism(),
            "Whether it URL-encodes the id and the secret.";
        SASL_LOGIN_CONNECT_TIMEOUT_MS: Option<i32> = int("sasl.login.connect.timeout.ms").per_mechanism(),
            "How long an OAuth provider has to accept a connection.";
        SASL_LOGIN_READ_TIMEOUT_MS: Option<i32> = int("sasl.login.read.timeout.ms").per_mechanism(),
            "How long it has to answer.";
        SASL_LOGIN_REFRESH_WINDOW_FACTOR: f64 = double("sasl.login.refresh.window.factor").or("0.8").dynamic()
            .per_mechanism(),
            "The share of a token's life after which this node gets another.";

        AUTHORIZER_CLASS_NAME: String = string("authorizer.class.name").or("").built_in(AUTHORIZERS),
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer turns ACLs on.";
        SUPER_USERS: Option<Secret> = password("super.users").rule(Rule::Principals).internal(),
            "Those who may do anything, as User:a;User:b. As in Kafka, DescribeConfigs hides them.";
        ALLOW_EVERYONE_IF_NO_ACL_FOUND: bool = boolean("allow.everyone.if.no.acl.found").or("false").internal(),
            "Whether a resource that no ACL names is open to all.";

        QUOTA_WINDOW_NUM: i32 = int("quota.window.num").or("11").at_least(1),
            "Over how many windows a client's rate is measured.";
        QUOTA_WINDOW_SIZE_SECONDS: i32 = int("quota.window.size.seconds").or("1").at_least(1),
            "The length of each.";
        CONTROLLER_QUOTA_WINDOW_NUM: i32 = int("controller.quota.window.num").or("11").at_least(1),
            "Over how many windows a client's rate of creating and deleting partitions is measured.";
        CONTROLLER_QUOTA_WINDOW_SIZE_SECONDS: i32 = int("controller.quota.window.size.seconds").or("1").at_least(1),
            "The length of each.";
        MAX_CONNECTIONS: i32 = int("max.connections").or(NO_LIMIT).at_least(0).dynamic().per_listener(),
            "The most connections to the node.";
        MAX_CONNECTIONS_PER_IP: i32 = int("max.connections.per.ip").or(NO_LIMIT).at_least(0).dynamic(),
            "The most connections from one address.";
        MAX_CONNECTIONS_PER_IP_OVERRIDES: String = string("max.connections.per.ip.overrides").or("")
            .rule(Rule::HostCounts).dynamic(),
            "Other limits for some addresses, as host:count with commas between.";
        MAX_CONNECTION_CREATION_RATE: i32 = int("max.connection.creation.rate").or(NO_LIMIT).at_least(0).dynamic()
            .per_listener(),
            "The most new connections in a second.";
        MAX_PARTITIONS_PER_NODE: i32 = int("max.partitions.per.node").or("200000").at_least(1).own().dynamic(),
            "The most replicas that the controller places on one broker. The active controller's value counts.";
    }
}
