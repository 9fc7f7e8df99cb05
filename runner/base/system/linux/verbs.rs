//! What stands between this process and the host's RDMA devices: the state of their ports, their
//! device files, libibverbs's providers, and the limit on locked memory.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::path::Path;

use libloading::Library;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::{names_in, read};
use crate::base::machine::{RdmaPort, VerbsDevice, VerbsObstacle};

/// The bit of `CAP_IPC_LOCK` in a mask of capabilities.
const CAP_IPC_LOCK: u64 = 1 << 14;
/// The link `/proc/self/ns/user` outside all user namespaces. The kernel fixes this number.
const INITIAL_USER_NAMESPACE: &str = "user:[4026531837]";

/// The host's verbs devices, sorted by name.
pub(in crate::base::system) fn verbs_devices() -> Vec<VerbsDevice> {
    let mut devices = devices_under(Path::new("/"));
    if devices.iter().all(|device| device.obstacle.is_some()) {
        return devices;
    }
    let with_provider = devices_with_provider().unwrap_or_default();
    for device in &mut devices {
        if !with_provider.contains(&device.name) {
            device.obstacle.get_or_insert(VerbsObstacle::NoProvider);
        }
    }
    devices
}

/// The devices as `/sys` and `/dev` show them. `root` is `/`, or a made-up folder in the tests.
fn devices_under(root: &Path) -> Vec<VerbsDevice> {
    let class = root.join("sys/class/infiniband");
    let mut devices = Vec::new();
    for name in names_in(&class) {
        devices.push(VerbsDevice {
            ports: ports_in(&class.join(&name).join("ports")),
            obstacle: device_file_obstacle(root, &name),
            name,
        });
    }
    devices
}

fn ports_in(folder: &Path) -> Vec<RdmaPort> {
    let mut ports = Vec::new();
    for name in names_in(folder) {
        // The file holds a number and a word, as in `4: ACTIVE`.
        if let Ok(number) = name.parse()
            && let Ok(text) = read(folder.join(&name).join("state"))
            && let Some((_, state)) = text.split_once(": ")
        {
            let state = state.to_owned();
            ports.push(RdmaPort { number, state });
        }
    }
    ports
}

/// Tries to open a device's file. Its permissions alone would not show what a control group denies.
fn device_file_obstacle(root: &Path, device: &str) -> Option<VerbsObstacle> {
    let class = root.join("sys/class/infiniband_verbs");
    let folder = root.join("dev/infiniband");
    let file_name = names_in(&class)
        .into_iter()
        .find(|name| read(class.join(name).join("ibdev")).is_ok_and(|owner| owner == device));
    let Some(file_name) = file_name else {
        // A container may hide the class and still have the file.
        return (!folder.exists()).then_some(VerbsObstacle::NoDeviceFile);
    };
    let file = folder.join(file_name);
    let error = OpenOptions::new().read(true).write(true).open(file).err()?;
    match error.kind() {
        ErrorKind::NotFound => Some(VerbsObstacle::NoDeviceFile),
        ErrorKind::PermissionDenied => Some(VerbsObstacle::NotPermitted),
        _ => None,
    }
}

/// The names of the devices that libibverbs lists, which leaves out those that it has no provider
/// for. Returns `None` if the library is missing or cannot list any.
fn devices_with_provider() -> Option<Vec<String>> {
    type Device = *mut c_void;
    type GetList = unsafe extern "C" fn(*mut c_int) -> *mut Device;
    type GetName = unsafe extern "C" fn(Device) -> *const c_char;
    type FreeList = unsafe extern "C" fn(*mut Device);
    // SAFETY: the types are those of `infiniband/verbs.h`. The list has `count` devices, and their
    // names last until it is freed.
    unsafe {
        // The library is never unloaded, since the providers that it loads keep pointers into it.
        let library = Box::leak(Box::new(Library::new("libibverbs.so.1").ok()?));
        let get_list = library.get::<GetList>(c"ibv_get_device_list").ok()?;
        let get_name = library.get::<GetName>(c"ibv_get_device_name").ok()?;
        let free_list = library.get::<FreeList>(c"ibv_free_device_list").ok()?;
        let mut count = 0;
        let list = get_list(&mut count);
        if list.is_null() {
            return None;
        }
        let mut names = Vec::new();
        for &device in std::slice::from_raw_parts(list, count as usize) {
            let name = CStr::from_ptr(get_name(device));
            names.push(name.to_string_lossy().into_owned());
        }
        free_list(list);
        Some(names)
    }
}

/// The bytes that this process may register with an RDMA device, or the word `unlimited`.
pub(in crate::base::system) fn locked_memory() -> Option<String> {
    let (limit, _) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
    let status = read("/proc/self/status").ok()?;
    // A kernel without user namespaces has no such link.
    let namespace = fs::read_link("/proc/self/ns/user").unwrap_or(INITIAL_USER_NAMESPACE.into());
    if limit == RLIM_INFINITY || may_exceed_limit(&status, &namespace) {
        Some("unlimited".to_owned())
    } else {
        Some(limit.to_string())
    }
}

/// Whether a process has `CAP_IPC_LOCK`. The root of a user namespace has it in name only.
fn may_exceed_limit(status: &str, user_namespace: &Path) -> bool {
    let mask = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let mask = mask.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
    let has_capability = mask.is_some_and(|mask| mask & CAP_IPC_LOCK != 0);
    has_capability && user_namespace == Path::new(INITIAL_USER_NAMESPACE)
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    #[test]
    fn a_container_that_was_given_one_of_two_devices_lacks_the_others_file() {
        let root = made_up(&[
            ("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            ("sys/class/infiniband/mlx5_1/ports/1/state", "2: INIT"),
            ("sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_1"),
            ("sys/class/infiniband_verbs/uverbs1/ibdev", "mlx5_0"),
            ("dev/infiniband/uverbs0", ""),
        ]);
        let [first, second] = &devices_under(root.path())[..] else {
            panic!("there are two devices");
        };
        assert_eq!(first.obstacle, Some(VerbsObstacle::NoDeviceFile));
        assert!(first.ports[0].is_active());
        assert_eq!(second.obstacle, None);
        assert_eq!(second.ports[0].state, "INIT");
    }

    #[test]
    fn a_host_without_the_verbs_module_has_no_device_file() {
        let root = made_up(&[("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE")]);
        let obstacle = devices_under(root.path())[0].obstacle;
        assert_eq!(obstacle, Some(VerbsObstacle::NoDeviceFile));
    }

    #[test]
    fn the_limit_binds_unless_the_capability_is_held_outside_all_user_namespaces() {
        let root = "Name:\tsh\nCapEff:\t000001ffffffffff\n";
        let docker = "Name:\tsh\nCapEff:\t00000000a80425fb\n";
        assert!(may_exceed_limit(root, INITIAL_USER_NAMESPACE.as_ref()));
        assert!(!may_exceed_limit(docker, INITIAL_USER_NAMESPACE.as_ref()));
        assert!(!may_exceed_limit(root, "user:[4026532301]".as_ref()));
    }
}
