//! Reads a launch's output for the usual faults of an RDMA site: too little locked memory, and a
//! transport, provider or device that UCX or libfabric does not have.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::machine::HostInfo;
use crate::model::axes::{RdmaFault, Transport, likely_rdma_fault};

/// UCX's complaint that it could not register memory. The groups are the host, the process, and the
/// limit in KiB.
static LOCK_COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\[([^\[\]:]+):(\d+) *:.* UCX +ERROR .*max locked memory.*current: (\d+) kbytes";
    Regex::new(pattern).expect("the pattern is valid")
});

/// UCX's warning that it lacks something that `UCX_TLS` or `UCX_NET_DEVICES` names. The groups are
/// the host, what is lacking, and what UCX has.
static UCX_LACK: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\[([^\[\]:]+):\d+ *:.* UCX +WARN +((?:transport|network device)s? '.*') (?:is|are) not available, please use one or more of: (.*)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// How MPICH, Intel MPI and Open MPI say that libfabric offered them no provider.
const NO_PROVIDER: [&str; 4] = [
    "OFI call getinfo failed",
    "OFI fi_getinfo() failed",
    "OFI addrinfo() failed",
    "No components were able to be opened in the pml framework",
];

/// Signs that a library tried verbs and failed.
const VERBS_FAILED: [&str; 3] = ["ibv_reg_mr", "ibv_create_", "ibv_open_device"];

/// A rank that has complained of locked memory so often is stuck. One that goes on by another
/// transport complains only a few times.
const MAX_LOCK_COMPLAINTS: u32 = 50;

/// Watches a job's output for a rank that cannot register memory. UCX then tries again for ever, so
/// the job would hang until its timeout.
#[derive(Default)]
pub struct LockWatch {
    /// The number of complaints, by host and process.
    complaints: HashMap<(String, String), u32>,
}

impl LockWatch {
    /// Takes a line of output. Returns the reason to fail the launch, if a rank is now known to be stuck.
    pub fn take_line(&mut self, line: &str) -> Option<String> {
        let (_, [host, process, kib]) = LOCK_COMPLAINT.captures(line)?.extract();
        let rank = (host.to_owned(), process.to_owned());
        let count = self.complaints.entry(rank).or_default();
        *count += 1;
        if *count != MAX_LOCK_COMPLAINTS {
            return None;
        }
        let fault = low_limit(host, kib)?;
        Some(format!("UCX could not register memory; {fault}"))
    }
}

fn low_limit(host: &str, kib: &str) -> Option<String> {
    let bytes = kib.parse::<u64>().ok()?.checked_mul(1024)?;
    Some(RdmaFault::LowLockedMemory(bytes).on(host))
}

/// The likely cause of a failed launch, if it lies with RDMA, UCX or libfabric. `hosts` are the cell's.
pub fn cause(log: &str, transport: &Transport, hosts: &[HostInfo]) -> Option<String> {
    // Under other transports, Open MPI may try UCX, complain, and do well without it.
    let is_ruled_out = matches!(
        transport,
        Transport::Shm | Transport::Tcp(_) | Transport::Ipoib(_)
    );
    if is_ruled_out {
        return None;
    }
    // The ranks' own word counts first, since a wrapper may give them another limit than the probe had.
    if let Some(complaint) = LOCK_COMPLAINT.captures(log) {
        let (_, [host, _, kib]) = complaint.extract();
        return low_limit(host, kib);
    }
    let has_tried_verbs = transport.needs_verbs(hosts.len()) || shows_any(log, &VERBS_FAILED);
    let site_fault = if has_tried_verbs {
        likely_rdma_fault(&Vec::from_iter(hosts))
    } else {
        None
    };
    match (missing_in_library(log, transport), site_fault) {
        (Some(lack), Some(fault)) => Some(format!("{lack}; the likely cause: {fault}")),
        (Some(lack), None) => Some(lack),
        (None, Some(fault)) => Some(format!("the likely cause: {fault}")),
        (None, None) => None,
    }
}

/// Says what UCX or libfabric was asked for and does not have, if the log shows that.
fn missing_in_library(log: &str, transport: &Transport) -> Option<String> {
    if let Some(warning) = UCX_LACK.captures(log) {
        let (_, [host, lacking, offered]) = warning.extract();
        return Some(format!(
            "UCX on {host} lacks the {lacking}, and has only {offered}"
        ));
    }
    let provider = match transport {
        Transport::Ofi(Some(provider)) => provider,
        // Open MPI's message does not say whether it is about UCX, which `verbs` uses there.
        Transport::Verbs(_) if log.contains("OFI ") => "verbs",
        _ => return None,
    };
    shows_any(log, &NO_PROVIDER).then(|| {
        format!("libfabric has no provider {provider} that works here (`fi_info -l` lists those that it was built with)")
    })
}

fn shows_any(log: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| log.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::axes::Setting;

    // These are what the libraries printed.
    const UCX_13_LOCK: &str = "[1798775732.132473] [n2:208  :0]          ib_log.c:246  UCX  ERROR   \
        ibv_reg_mr(address=0x7fffef000000, length=39845888, access=0xf) failed: Cannot allocate memory. \
        Please set max locked memory (ulimit -l) to 'unlimited' (current: 8192 kbytes)\n";
    const UCX_13_TRANSPORT: &str = "[1798775778.181955] [n1:270  :0]     ucp_context.c:1014 UCX  WARN  \
        transport 'dc' is not available, please use one or more of: cma, ib, mm, posix, rc\n\
        [1798775779.572569] [n1:270  :0]          select.c:549  UCX  ERROR   no active messages transport \
        to <no debug data>: self/memory0 - Destination is unreachable\n";
    const UCX_13_DEVICE: &str = "[1798775848.547589] [n1:314  :0]     ucp_context.c:1014 UCX  WARN  \
        network device 'rxe0:1' is not available, please use one or more of: 'eth0'(tcp), 'rxe1:1'(ib)\n";
    const UCX_20_TRANSPORTS: &str = "[1798775921.670731] [vm:22021:0]     ucp_context.c:1492 UCX  WARN  \
        transports 'knem','dc' are not available, please use one or more of: cma, mm, posix\n";
    const MPICH_5_PROVIDER: &str = "find_provider(132).........: OFI call getinfo failed (default nic=(n/a): No data available)\n";
    const INTEL_PROVIDER: &str = "find_provider(3004)..........: OFI fi_getinfo() failed (ofi_init.c:3004:find_provider:No data available)\n";
    const OPEN_MPI_PROVIDER: &str = "No components were able to be opened in the pml framework.\n";

    fn cause_of(log: &str, transport: &str) -> String {
        cause(log, &Transport::parse(transport).unwrap(), &[]).unwrap_or_default()
    }

    #[test]
    fn one_rank_that_keeps_complaining_is_stuck_but_many_that_complain_once_are_not() {
        let mut watch = LockWatch::default();
        for process in 1000..2000 {
            let line = UCX_13_LOCK.replace("n2:208", &format!("n2:{process}"));
            assert_eq!(watch.take_line(&line), None);
        }
        let reasons = Vec::from_iter((0..1000).filter_map(|_| watch.take_line(UCX_13_LOCK)));
        assert_eq!(reasons.len(), 1);
        assert!(reasons[0].contains("on n2, locked memory is limited to 8 MiB"));
    }

    #[test]
    fn the_ranks_limit_is_named_unless_the_transport_needs_no_locked_memory() {
        let cause = cause_of(UCX_13_LOCK, "default");
        assert!(cause.starts_with("on n2, locked memory is limited to 8 MiB: "));
        assert_eq!(cause_of(UCX_13_LOCK, "tcp"), "");
    }

    #[test]
    fn what_ucx_lacks_is_named_with_what_it_has() {
        assert_eq!(
            cause_of(UCX_13_TRANSPORT, "ucx:dc"),
            "UCX on n1 lacks the transport 'dc', and has only cma, ib, mm, posix, rc"
        );
        assert_eq!(
            cause_of(UCX_13_DEVICE, "verbs"),
            "UCX on n1 lacks the network device 'rxe0:1', and has only 'eth0'(tcp), 'rxe1:1'(ib)"
        );
        assert_eq!(
            cause_of(UCX_20_TRANSPORTS, "ucx:knem,dc"),
            "UCX on vm lacks the transports 'knem','dc', and has only cma, mm, posix"
        );
    }

    #[test]
    fn a_provider_that_libfabric_lacks_is_named_under_each_mpi() {
        for log in [MPICH_5_PROVIDER, INTEL_PROVIDER, OPEN_MPI_PROVIDER] {
            assert!(cause_of(log, "ofi:cxi").starts_with("libfabric has no provider cxi "));
        }
        assert!(cause_of(INTEL_PROVIDER, "verbs").starts_with("libfabric has no provider verbs "));
        assert_eq!(cause_of(OPEN_MPI_PROVIDER, "verbs"), "");
    }
}
