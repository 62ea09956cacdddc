//! Small ids for one GPU model's profiles and sizes, and tables that have a value for each. An id does not know its
//! model, and means nothing on another.

use std::ops::{Index, IndexMut};

use super::Gpu;

/// One of a GPU model's profiles. They are ordered by share, and the whole GPU is last. A model has at most 32.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProfileId(u8);

impl ProfileId {
    pub(super) fn at(index: usize) -> Self {
        Self(index as u8)
    }

    /// The index among the model's profiles.
    pub(super) fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// Some of one GPU model's profiles, with one bit for each.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct ProfileSet(u32);

impl ProfileSet {
    pub fn contains(self, profile: ProfileId) -> bool {
        self.0 & (1 << profile.0) != 0
    }

    pub fn with(self, profile: ProfileId) -> Self {
        Self(self.0 | (1 << profile.0))
    }

    pub fn without(self, profile: ProfileId) -> Self {
        Self(self.0 & !(1 << profile.0))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn smallest(self) -> Option<ProfileId> {
        if self.is_empty() {
            return None;
        }
        Some(ProfileId(self.0.trailing_zeros() as u8))
    }

    /// Smallest first.
    pub fn iter(mut self) -> impl Iterator<Item = ProfileId> + Clone {
        std::iter::from_fn(move || {
            let smallest = self.smallest()?;
            self = self.without(smallest);
            Some(smallest)
        })
    }
}

impl From<ProfileId> for ProfileSet {
    fn from(only: ProfileId) -> Self {
        Self::default().with(only)
    }
}

impl FromIterator<ProfileId> for ProfileSet {
    fn from_iter<I: IntoIterator<Item = ProfileId>>(profiles: I) -> Self {
        profiles.into_iter().fold(Self::default(), Self::with)
    }
}

/// The profiles that have the same slices, and so run equally fast: `1g.5gb` and `1g.5gb+me` are one size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Size(u8);

impl Size {
    pub(super) fn at(index: usize) -> Self {
        Self(index as u8)
    }

    /// The index among the model's sizes.
    pub(super) fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// Defines a table that is indexed by `$key`, and has a value for each key that the method `$keys` of a [`Gpu`] gives.
macro_rules! table {
    ($(#[$doc:meta])* $table:ident, $key:ident, $keys:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone)]
        pub(crate) struct $table<T>(Vec<T>);

        impl<T> $table<T> {
            pub fn new(gpu: &Gpu, value: impl FnMut($key) -> T) -> Self {
                Self(gpu.$keys().map(value).collect())
            }

            /// Smallest first.
            pub fn iter(&self) -> impl DoubleEndedIterator<Item = ($key, &T)> + Clone {
                self.0.iter().enumerate().map(|(index, value)| ($key::at(index), value))
            }

            pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
                self.0.iter()
            }

            pub fn map<U>(&self, mut value: impl FnMut($key, &T) -> U) -> $table<U> {
                $table(self.iter().map(|(key, old)| value(key, old)).collect())
            }
        }

        impl<T> Index<$key> for $table<T> {
            type Output = T;

            fn index(&self, key: $key) -> &T {
                &self.0[key.index()]
            }
        }

        impl<T> IndexMut<$key> for $table<T> {
            fn index_mut(&mut self, key: $key) -> &mut T {
                &mut self.0[key.index()]
            }
        }
    };
}

table!(
    /// One value for each profile of a GPU model.
    PerProfile,
    ProfileId,
    ids
);
table!(
    /// One value for each size of a GPU model.
    PerSize,
    Size,
    sizes
);
