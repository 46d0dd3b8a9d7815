//! std's traits for sockets and handles, for our types. The first argument of each macro says which of the two.

/// Implements the traits for lending one, by way of the std type that `$inner` refers to.
macro_rules! lent_traits {
    (Socket, $($rest:tt)+) => {
        $crate::sys::descriptor::lent_traits!(@ AsSocket as_socket BorrowedSocket AsRawSocket as_raw_socket RawSocket, $($rest)+);
    };
    (Handle, $($rest:tt)+) => {
        $crate::sys::descriptor::lent_traits!(@ AsHandle as_handle BorrowedHandle AsRawHandle as_raw_handle RawHandle, $($rest)+);
    };
    (@ $As:ident $as:ident $Borrowed:ident $AsRaw:ident $as_raw:ident $Raw:ident, $type:ty, |$this:ident| $inner:expr) => {
        impl std::os::windows::io::$As for $type {
            fn $as(&self) -> std::os::windows::io::$Borrowed<'_> {
                let $this = self;
                std::os::windows::io::$As::$as($inner)
            }
        }

        impl std::os::windows::io::$AsRaw for $type {
            fn $as_raw(&self) -> std::os::windows::io::$Raw {
                std::os::windows::io::$As::$as(self).$as_raw()
            }
        }
    };
}

/// Implements the conversions to and from a raw one, by way of those to and from an owned one.
macro_rules! owned_traits {
    (Socket, $name:ident) => {
        $crate::sys::descriptor::owned_traits!(@ $name OwnedSocket RawSocket IntoRawSocket into_raw_socket FromRawSocket from_raw_socket);
    };
    (Handle, $name:ident) => {
        $crate::sys::descriptor::owned_traits!(@ $name OwnedHandle RawHandle IntoRawHandle into_raw_handle FromRawHandle from_raw_handle);
    };
    (@ $name:ident $Owned:ident $Raw:ident $Into:ident $into:ident $From:ident $from:ident) => {
        #[doc = concat!("As the conversion to `", stringify!($Owned), "`.")]
        impl std::os::windows::io::$Into for $name {
            fn $into(self) -> std::os::windows::io::$Raw {
                std::os::windows::io::$Owned::from(self).$into()
            }
        }

        #[allow(unsafe_code)]
        impl std::os::windows::io::$From for $name {
            unsafe fn $from(raw: std::os::windows::io::$Raw) -> $name {
                // SAFETY: the caller makes the same promise.
                unsafe { std::os::windows::io::$Owned::$from(raw) }.into()
            }
        }
    };
}

pub(crate) use {lent_traits, owned_traits};
