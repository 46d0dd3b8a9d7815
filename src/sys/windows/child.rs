//! Starting a child in a job object, killing all its processes, and learning that a child has exited.

use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS, RtlNtStatusToDosError};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
    JobObjectBasicAccountingInformation, QueryInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED, INFINITE, WaitForSingleObject,
};

use super::check;
use crate::sys::explain;

// std does not lend the child's first thread, and the documented way to find it lists every thread of the system.
#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// The creation flags that the user has chosen. Starting a group replaces them, and std has no way to read them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placement(pub u32);

impl Placement {
    /// Undoes what [`Group::start`] has done to `command`.
    pub fn restore(self, command: &mut Command) {
        command.creation_flags(self.0);
    }
}

/// A child, and all that it starts: a job object.
#[derive(Clone)]
pub(crate) struct Group(Arc<OwnedHandle>);

impl Group {
    /// The child is suspended until it is in the job object, so that its own children are in it too.
    pub fn start(command: &mut Command, placement: Placement) -> io::Result<(Child, Group)> {
        // SAFETY: the call is given no pointer, and a handle that it gives has no other owner.
        let job = unsafe {
            let job = CreateJobObjectW(ptr::null(), ptr::null());
            check((!job.is_null()).into()).map(|()| OwnedHandle::from_raw_handle(job))?
        };
        command.creation_flags(placement.0 | CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP);
        let started = command.spawn();
        placement.restore(command);
        let mut leader = started?;
        if let Err(error) = enter(&job, &leader, placement.0 & CREATE_SUSPENDED == 0) {
            let _ = leader.kill();
            return Err(explain("the child cannot be put in a job", error));
        }
        Ok((leader, Group(Arc::new(job))))
    }

    pub fn leader_status(&self, leader: &mut Child) -> io::Result<Option<ExitStatus>> {
        leader.try_wait()
    }

    /// Each process exits with the code 1, as after std's kill.
    pub fn kill(&self, _: &Child) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) })
    }

    /// Whether any process of the group has yet to exit. With no way to tell, the group gets its whole grace period.
    pub fn is_running(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (job, size) = (self.0.as_raw_handle(), size_of_val(&counts) as u32);
        let (class, place) = (JobObjectBasicAccountingInformation, (&raw mut counts).cast());
        // SAFETY: the call writes no more than `counts`.
        let asked =
            check(unsafe { QueryInformationJobObject(job, class, place, size, ptr::null_mut()) });
        asked.is_err() || counts.ActiveProcesses > 0
    }
}

fn enter(job: &OwnedHandle, child: &Child, resumes: bool) -> io::Result<()> {
    // SAFETY: none of the calls takes a pointer.
    unsafe {
        check(AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()))?;
        match if resumes { NtResumeProcess(child.as_raw_handle()) } else { 0 } {
            0.. => Ok(()),
            status => Err(io::Error::from_raw_os_error(RtlNtStatusToDosError(status) as i32)),
        }
    }
}

/// Whether stdin, stdout and stderr were chosen. Windows cannot tell, so the input is left alone, and the outputs count
/// as not chosen.
pub(crate) fn find_chosen_streams(_: &mut Command) -> io::Result<[Option<bool>; 3]> {
    Ok([None, Some(false), Some(false)])
}

/// The poller cannot watch a process, so there is none.
pub(crate) enum ExitDescriptor {}

pub(crate) fn exit_descriptor(_: &Child) -> Option<ExitDescriptor> {
    None
}

pub(crate) fn are_descriptors_scarce(newest: &ExitDescriptor) -> bool {
    match *newest {}
}

/// A call that blocks until `child` has exited.
pub(crate) fn exit_waiter(child: &Child) -> io::Result<impl FnOnce() + Send + use<>> {
    let process = child.as_handle().try_clone_to_owned()?;
    // SAFETY: the call takes no pointer.
    Ok(move || _ = unsafe { WaitForSingleObject(process.as_raw_handle(), INFINITE) })
}
