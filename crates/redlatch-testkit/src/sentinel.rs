//! A primary, its replicas and their sentinels.
