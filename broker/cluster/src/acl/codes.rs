//! The parts of an ACL that have a code in Kafka's protocol. `as i8` gives the code, which is also what is stored.

use rkyv::{Archive, Deserialize, Serialize};

macro_rules! coded {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize)]
        pub enum $name {
            $($variant = $code,)*
        }

        impl $name {
            /// `None` also for the codes that only a filter may have.
            pub fn from_code(code: i8) -> Option<$name> {
                match code {
                    $($code => Some($name::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

coded! {
    /// Those that no request here needs are kept too, so that a Kafka cluster's ACLs can be copied whole.
    Operation {
        All = 2,
        Read = 3,
        Write = 4,
        Create = 5,
        Delete = 6,
        Alter = 7,
        Describe = 8,
        ClusterAction = 9,
        DescribeConfigs = 10,
        AlterConfigs = 11,
        IdempotentWrite = 12,
        CreateTokens = 13,
        DescribeTokens = 14,
        TwoPhaseCommit = 15,
    }
}

coded! {
    ResourceType {
        Topic = 2,
        Group = 3,
        Cluster = 4,
        TransactionalId = 5,
        DelegationToken = 6,
        User = 7,
    }
}

coded! {
    /// Whether an ACL's name is the whole of a resource's, or its start.
    Pattern {
        Literal = 3,
        Prefixed = 4,
    }
}

coded! {
    Permission {
        Deny = 2,
        Allow = 3,
    }
}

impl Operation {
    /// What else is open to whoever is allowed this.
    pub(super) fn implies(self) -> Option<Operation> {
        match self {
            Operation::Read | Operation::Write | Operation::Delete | Operation::Alter => Some(Operation::Describe),
            Operation::AlterConfigs => Some(Operation::DescribeConfigs),
            _ => None,
        }
    }
}
