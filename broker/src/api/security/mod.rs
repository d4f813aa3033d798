//! Requests that log in, and those that manage who may log in, what they may do, and how much.

mod acls;
mod alter_client_quotas;
mod alter_user_scram_credentials;
mod describe_client_quotas;
mod describe_user_scram_credentials;
mod sasl_authenticate;
mod sasl_handshake;

use bobbin_protocol::messages::{
    AlterClientQuotasRequest, AlterUserScramCredentialsRequest, CreateAclsRequest, DeleteAclsRequest,
    DescribeAclsRequest, DescribeClientQuotasRequest, DescribeUserScramCredentialsRequest, SaslAuthenticateRequest,
    SaslHandshakeRequest,
};

use super::{Api, api};

pub(super) const APIS: &[Api] = &[
    api!(SaslHandshakeRequest, sasl_handshake::handle, needs: []),
    api!(SaslAuthenticateRequest, sasl_authenticate::handle, needs: []),
    api!(DescribeUserScramCredentialsRequest, describe_user_scram_credentials::handle, needs: [Describe on Cluster]),
    api!(AlterUserScramCredentialsRequest, alter_user_scram_credentials::handle, needs: [Alter on Cluster]),
    api!(DescribeAclsRequest, acls::describe, needs: [Describe on Cluster]),
    api!(CreateAclsRequest, acls::create, needs: [Alter on Cluster]),
    api!(DeleteAclsRequest, acls::delete, needs: [Alter on Cluster]),
    api!(DescribeClientQuotasRequest, describe_client_quotas::handle, needs: [DescribeConfigs on Cluster]),
    api!(AlterClientQuotasRequest, alter_client_quotas::handle, needs: [AlterConfigs on Cluster]),
];
