//! A broker with ACLs on, for tests that must pass against Kafka too.

use std::env;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard};

use bobbin_client::Connection;
use bobbin_protocol::Str;
use bobbin_protocol::messages::create_acls_request::AclCreation;
use bobbin_protocol::messages::delete_acls_request::DeleteAclsFilter;
use bobbin_protocol::messages::{DeleteAclsRequest, DescribeAclsRequest};
use bobbin_security::Protocol;
use bobbin_tests::{Node, secure, wait_for};

use crate::fixture;

/// The code that matches every value in a filter.
pub const ANY: i8 = 1;

/// A Bobbin of the test's own, or the one-node Kafka at `BOBBIN_TEST_SECURED=address:port`: see `docs/acls.md`.
pub struct Guarded {
    pub admin: Connection,
    address: SocketAddr,
    hold: Hold,
}

enum Hold {
    Bobbin {
        _node: Box<Node>,
    },
    /// Tests share its users, so they take turns.
    Kafka {
        _turn: MutexGuard<'static, ()>,
    },
}

impl Guarded {
    /// It has no ACLs.
    pub fn get() -> Guarded {
        static TURN: Mutex<()> = Mutex::new(());
        let (address, hold) = match env::var("BOBBIN_TEST_SECURED") {
            Ok(address) => {
                let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
                (address.parse().expect("BOBBIN_TEST_SECURED must be address:port"), Hold::Kafka { _turn })
            }
            Err(_) => {
                let small = [("offsets.topic.num.partitions", "1"), ("transaction.state.log.num.partitions", "1")];
                let node = fixture::node(Protocol::SaslPlaintext, &[secure::AUTHORIZER, small[0], small[1]]);
                (node.address(), Hold::Bobbin { _node: Box::new(node) })
            }
        };
        let mut broker = Guarded { admin: connect(address, secure::ADMIN), address, hold };
        broker.set_acls(&[]);
        broker
    }

    pub fn is_kafka(&self) -> bool {
        matches!(self.hold, Hold::Kafka { .. })
    }

    pub fn connect_as(&self, user: &str) -> Connection {
        connect(self.address, user)
    }

    /// Replaces all ACLs by `acls`, which must be distinct.
    pub fn set_acls(&mut self, acls: &[AclCreation]) {
        self.admin.call(&DeleteAclsRequest { filters: vec![any_acl()] }, 3).expect("DeleteAcls");
        self.await_acls(0);
        fixture::add_acls(&mut self.admin, acls);
        self.await_acls(acls.len());
    }

    /// Kafka answers a change before its broker has heard of it.
    pub fn await_acls(&mut self, count: usize) {
        wait_for("the broker to have the ACLs", || {
            (describe_acls(&mut self.admin, any_acl()).len() == count).then_some(())
        });
    }
}

fn connect(address: SocketAddr, user: &str) -> Connection {
    secure::try_connect(address, &secure::client(Protocol::SaslPlaintext, user)).expect("a login")
}

pub fn any_acl() -> DeleteAclsFilter {
    DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    }
}

pub fn describe_request(filter: DeleteAclsFilter) -> DescribeAclsRequest {
    DescribeAclsRequest {
        resource_type_filter: filter.resource_type_filter,
        resource_name_filter: filter.resource_name_filter,
        pattern_type_filter: filter.pattern_type_filter,
        principal_filter: filter.principal_filter,
        host_filter: filter.host_filter,
        operation: filter.operation,
        permission_type: filter.permission_type,
    }
}

/// The resource name of each ACL that matches, in order.
pub fn describe_acls(connection: &mut Connection, filter: DeleteAclsFilter) -> Vec<Str> {
    let response = connection.call(&describe_request(filter), 3).expect("DescribeAcls");
    assert!(!response.error_code.is_error(), "{response:?}");
    let resources = response.resources.into_iter();
    let mut names: Vec<_> = resources.flat_map(|resource| vec![resource.resource_name; resource.acls.len()]).collect();
    names.sort();
    names
}
