//! Names for one GPU model's profiles and sizes, and tables that have a value for each.

use std::ops::{Index, IndexMut};

use super::{Gpu, Profile};

/// One of a GPU model's profiles. They are ordered by share, and the whole GPU is last. A model has at most 32.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProfileId(u8);

/// Some of one GPU model's profiles.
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
        (!self.is_empty()).then(|| ProfileId(self.0.trailing_zeros() as u8))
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

impl Gpu {
    /// Smallest first.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ProfileId> + Clone + use<> {
        (0..self.profiles.len() as u8).map(ProfileId)
    }

    /// A profile, by its exact name.
    pub fn id(&self, profile: &str) -> Option<ProfileId> {
        // Most names are equally long, and the first letter spares a call to compare them.
        let is_it = |name: &str| name.bytes().next() == profile.bytes().next() && name == profile;
        self.ids().find(|id| is_it(&self[*id].name))
    }

    pub fn smallest(&self) -> ProfileId {
        ProfileId(0)
    }

    /// The GPU with MIG off.
    pub fn whole(&self) -> ProfileId {
        self.ids().next_back().unwrap_or(self.smallest())
    }

    /// Smallest first.
    pub fn sizes(&self) -> impl DoubleEndedIterator<Item = Size> + Clone + use<> {
        (0..self.first_of_size.len() as u8).map(Size)
    }

    pub fn size_of(&self, profile: ProfileId) -> Size {
        self[profile].size
    }

    pub fn size_named(&self, profile: &str) -> Option<Size> {
        self.profile(profile).map(|profile| profile.size)
    }

    /// The profile that stands for a size: the plain one, if it has one.
    pub fn first_of(&self, size: Size) -> ProfileId {
        self.first_of_size[usize::from(size.0)]
    }

    /// The profiles must be in order already, which puts those of one size side by side.
    pub(super) fn number_sizes(&mut self) {
        let slices = |profile: &Profile| {
            (
                profile.compute_slices,
                profile.memory_slices,
                profile.is_full(),
            )
        };
        let mut firsts: Vec<ProfileId> = Vec::new();
        for id in self.ids() {
            if firsts
                .last()
                .is_none_or(|first| slices(&self[*first]) != slices(&self[id]))
            {
                firsts.push(id);
            }
            self.profiles[usize::from(id.0)].size = Size(firsts.len() as u8 - 1);
        }
        self.first_of_size = firsts;
    }
}

impl Index<ProfileId> for Gpu {
    type Output = Profile;

    fn index(&self, profile: ProfileId) -> &Profile {
        &self.profiles[usize::from(profile.0)]
    }
}

impl Index<Size> for Gpu {
    type Output = Profile;

    fn index(&self, size: Size) -> &Profile {
        &self[self.first_of(size)]
    }
}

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
                self.0.iter().enumerate().map(|(at, value)| ($key(at as u8), value))
            }

            pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
                self.0.iter()
            }

            pub fn map<U>(&self, mut value: impl FnMut($key, &T) -> U) -> $table<U> {
                $table(self.iter().map(|(key, had)| value(key, had)).collect())
            }
        }

        impl<T> Index<$key> for $table<T> {
            type Output = T;

            fn index(&self, key: $key) -> &T {
                &self.0[usize::from(key.0)]
            }
        }

        impl<T> IndexMut<$key> for $table<T> {
            fn index_mut(&mut self, key: $key) -> &mut T {
                &mut self.0[usize::from(key.0)]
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
