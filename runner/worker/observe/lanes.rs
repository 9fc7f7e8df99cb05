//! Asking UCX which transports and devices it chose for a message. UCX calls each such choice a lane.
//!
//! UCX describes the lanes of an endpoint, but only the MPI library knows its endpoints. So the
//! library's calls of UCX's send functions are relayed while one test message is sent.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::layers::ucx_function;
use crate::base::system::{self, Redirection};
use crate::model::Lane;

type Pointer = *mut c_void;

// These are the types that `<ucp/api/ucp.h>` gives the functions. The first argument is the endpoint.
type SendNb = unsafe extern "C" fn(Pointer, Pointer, usize, u64, u64, Pointer) -> Pointer;
type SendNbr = unsafe extern "C" fn(Pointer, Pointer, usize, u64, u64, Pointer) -> c_int;
type SendNbx = unsafe extern "C" fn(Pointer, Pointer, usize, u64, Pointer) -> Pointer;
type PrintInfo = unsafe extern "C" fn(Pointer, *mut libc::FILE);

/// The functions of the loaded UCX.
struct Ucx {
    send_nb: SendNb,
    send_nbr: SendNbr,
    send_nbx: SendNbx,
    print_info: PrintInfo,
}

static UCX: OnceLock<Option<Ucx>> = OnceLock::new();

thread_local! {
    /// The endpoint to which this thread last sent.
    static ENDPOINT: Cell<Pointer> = const { Cell::new(null_mut()) };
}

/// Calls `send`, and returns the lanes on which UCX may carry its message. The set is empty if the
/// message was not seen to go through UCX.
pub fn chosen_for(send: impl FnOnce()) -> BTreeSet<Lane> {
    let Some(ucx) = UCX.get_or_init(find_ucx) else {
        send();
        return BTreeSet::new();
    };
    ENDPOINT.set(null_mut());
    // SAFETY: each relay has the type of its function, and the code that holds it is never unloaded.
    let redirections = unsafe {
        [
            Redirection::new(c"ucp_tag_send_nb", relay_nb as SendNb as _),
            Redirection::new(c"ucp_tag_send_nbr", relay_nbr as SendNbr as _),
            Redirection::new(c"ucp_tag_send_nbx", relay_nbx as SendNbx as _),
        ]
    };
    send();
    drop(redirections);
    let description = describe(ucx, ENDPOINT.get()).unwrap_or_default();
    description.lines().filter_map(parse_lane).collect()
}

/// Returns `None` unless one copy of UCX 1.9 or later is loaded.
fn find_ucx() -> Option<Ucx> {
    let files = system::loaded_files().ok()?;
    let find = |name| ucx_function(&files, name);
    // SAFETY: UCX gives the functions these types.
    unsafe {
        use std::mem::transmute;
        Some(Ucx {
            send_nb: transmute::<Pointer, SendNb>(find(c"ucp_tag_send_nb")?),
            send_nbr: transmute::<Pointer, SendNbr>(find(c"ucp_tag_send_nbr")?),
            send_nbx: transmute::<Pointer, SendNbx>(find(c"ucp_tag_send_nbx")?),
            print_info: transmute::<Pointer, PrintInfo>(find(c"ucp_ep_print_info")?),
        })
    }
}

/// Notes the endpoint of a send, and returns the functions that do the sending.
fn note(endpoint: Pointer) -> &'static Ucx {
    ENDPOINT.set(endpoint);
    let ucx = UCX.get().and_then(Option::as_ref);
    ucx.expect("sends are relayed only once UCX is found")
}

unsafe extern "C" fn relay_nb(
    endpoint: Pointer,
    buffer: Pointer,
    count: usize,
    datatype: u64,
    tag: u64,
    callback: Pointer,
) -> Pointer {
    // SAFETY: this is the call that the MPI library made.
    unsafe { (note(endpoint).send_nb)(endpoint, buffer, count, datatype, tag, callback) }
}

unsafe extern "C" fn relay_nbr(
    endpoint: Pointer,
    buffer: Pointer,
    count: usize,
    datatype: u64,
    tag: u64,
    request: Pointer,
) -> c_int {
    // SAFETY: this is the call that the MPI library made.
    unsafe { (note(endpoint).send_nbr)(endpoint, buffer, count, datatype, tag, request) }
}

unsafe extern "C" fn relay_nbx(
    endpoint: Pointer,
    buffer: Pointer,
    count: usize,
    tag: u64,
    parameters: Pointer,
) -> Pointer {
    // SAFETY: this is the call that the MPI library made.
    unsafe { (note(endpoint).send_nbx)(endpoint, buffer, count, tag, parameters) }
}

/// The text in which UCX describes an endpoint.
fn describe(ucx: &Ucx, endpoint: Pointer) -> Option<String> {
    if endpoint.is_null() {
        return None;
    }
    let mut text: *mut c_char = null_mut();
    let mut length = 0;
    // SAFETY: MPI libraries keep an endpoint until its peer's communicators are gone. Closing the
    // stream leaves a text that ends in NUL, and that is ours to free.
    unsafe {
        let stream = libc::open_memstream(&raw mut text, &raw mut length);
        if stream.is_null() {
            return None;
        }
        (ucx.print_info)(endpoint, stream);
        if libc::fclose(stream) != 0 {
            return None;
        }
        let description = CStr::from_ptr(text).to_string_lossy().into_owned();
        libc::free(text.cast());
        Some(description)
    }
}

/// Reads a line like `# lane[0]:  1:rc_verbs/mlx5_0:1.0 md[1] -> md[1]/ib am am_bw#0`. The words at its
/// end are the lane's uses. Returns `None` for other lines, and for a lane that carries no data.
fn parse_lane(line: &str) -> Option<Lane> {
    const USES_WITH_DATA: [&str; 5] = ["am", "am_bw", "rma_bw", "rkey_ptr", "tag_offload"];
    let (_, rest) = line.split_once("lane[")?;
    let mut words = rest.split_whitespace().skip(1);
    let (_index, resource) = words.next()?.split_once(':')?;
    let (transport, device_and_path) = resource.split_once('/')?;
    let (device, _path) = device_and_path.rsplit_once('.')?;
    let uses = Vec::from_iter(words.filter_map(|word| word.split('#').next()));
    if !uses.iter().any(|name| USES_WITH_DATA.contains(name)) {
        return None;
    }
    Some(Lane {
        transport: transport.to_owned(),
        device: device.to_owned(),
        for_short_messages: uses.contains(&"am"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_that_carry_data_are_read_from_the_description_of_an_endpoint() {
        let description = "\
            # UCP endpoint\n\
            #   lane[0]:  2:sysv/memory.0 md[1]      -> md[1]/sysv/sysdev[255] am am_bw#0\n\
            #   lane[1]: 11:rc_mlx5/mlx5_0:1.0 md[4] -> md[4]/ib/sysdev[3] seg 8256 rma_bw#0 wireup\n\
            #   lane[2]:  5:ud_verbs/mlx5_0:1.0 md[4] -> md[4]/ib/sysdev[3] wireup keepalive\n\
            #   lane[3]: cm rdmacm\n\
            #   tag_send: 0..<egr/short>..93..<egr/bcopy>..8256..<rndv>..(inf)";
        let lanes = description.lines().filter_map(parse_lane);
        let read = Vec::from_iter(lanes.map(|lane| (lane.to_string(), lane.for_short_messages)));
        let expected = [("sysv/memory", true), ("rc_mlx5/mlx5_0:1", false)];
        assert_eq!(read, expected.map(|(name, short)| (name.to_owned(), short)));
    }
}
