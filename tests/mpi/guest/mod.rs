//! Tests in emulated guests, for what this machine lacks: RDMA, several sockets, and other kernels.

mod numa;
mod rig;
mod schedulers;

use rig::{Guests, Layout};

#[test]
#[ignore = "boots two guests"]
fn the_guests_reach_each_other_and_have_no_way_out() {
    let Some(guests) = Guests::boot(Layout::Pair) else {
        return;
    };
    let routes = guests.shell("ssh n2 ip route").exits(0).stdout;
    let networks = Vec::from_iter(routes.lines().filter_map(|line| line.split(' ').next()));
    assert_eq!(networks, ["10.77.0.0/24", "10.78.0.0/24", "10.79.0.0/24"]);
}
