use super::*;
use crate::sys::socket::AcceptFailure;

#[test]
fn a_client_with_no_address_is_that_clients_failure() {
    #[allow(unsafe_code)]
    // SAFETY: the storage is all zeros, and none of it is said to be used.
    let empty = unsafe { SockAddr::new(socket2::SockAddrStorage::zeroed(), 0) };
    let error = address_of_client(&empty).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::ConnectionAborted);
    assert!(AcceptFailure::of(&error) == AcceptFailure::Client);
}
