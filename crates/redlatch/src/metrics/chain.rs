//! A short list that only grows, and that threads read without writing to anything shared.

use std::sync::OnceLock;

pub(super) struct Chain<K, V>(OnceLock<Box<(K, V, Self)>>);

impl<K, V> Default for Chain<K, V> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<K, V> Chain<K, V> {
    pub fn find(&self, is_wanted: impl Fn(&K) -> bool) -> Option<&V> {
        let mut links = std::iter::successors(self.0.get(), |link| link.2.0.get());
        links.find(|link| is_wanted(&link.0)).map(|link| &link.1)
    }

    /// `new` must give a key that is wanted.
    pub fn find_or_add(&self, is_wanted: impl Fn(&K) -> bool, new: impl Fn() -> (K, V)) -> &V {
        let mut rest = self;
        loop {
            let (key, value, next) = &**rest.0.get_or_init(|| {
                let (key, value) = new();
                Box::new((key, value, Self::default()))
            });
            if is_wanted(key) {
                return value;
            }
            rest = next;
        }
    }
}
