pub(crate) mod api_keys;
