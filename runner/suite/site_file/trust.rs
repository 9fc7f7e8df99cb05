//! Keeps other users from choosing what a site file runs.
//!
//! Root, we and the members of our own group are trusted. Everyone else is a stranger. The folders
//! above a file's own need no check: whatever a stranger puts there belongs to that stranger.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use miette::{Result, bail};
use nix::unistd::{Gid, Group, Uid, User};

use crate::base::files::cannot;

const GROUP_WRITES: u32 = 0o020;
const ANYONE_WRITES: u32 = 0o002;
/// In a folder with this bit, as `/tmp` is, nobody can replace another's file.
const STICKY: u32 = 0o1000;

/// Fails if a stranger can write a file, or put another in its place.
pub fn refuse_if_strangers_write(file: &Path) -> Result<()> {
    let named = std::path::absolute(file).map_err(cannot("find", file))?;
    let real = file.canonicalize().map_err(cannot("find", file))?;
    let mut paths = vec![real.as_path()];
    paths.extend(real.parent());
    paths.extend(named.parent());
    paths.push(&named);
    for path in paths {
        let metadata = path.symlink_metadata().map_err(cannot("read", path))?;
        if let Some(reason) = how_strangers_write(path, &metadata) {
            bail!(
                help = "mend the permissions; or read the site file, and give its path to --site",
                "{} is refused, since a site file can run commands: {} {reason}",
                file.display(),
                path.display()
            );
        }
    }
    Ok(())
}

/// Says how a stranger can write a file or a folder, if one can.
fn how_strangers_write(path: &Path, metadata: &Metadata) -> Option<String> {
    if !is_trusted_user(metadata.uid()) {
        return Some(format!("belongs to the user {}", metadata.uid()));
    }
    let mode = metadata.mode();
    // A link's own permissions mean nothing.
    if metadata.is_symlink() || (metadata.is_dir() && mode & STICKY != 0) {
        return None;
    }
    if mode & ANYONE_WRITES != 0 {
        return Some("can be written by anyone".to_owned());
    }
    // The group's bits are also the most that an access control list grants.
    if mode & GROUP_WRITES == 0 {
        return None;
    }
    if !is_trusted_group(metadata.gid()) {
        return Some(format!("can be written by the group {}", metadata.gid()));
    }
    if acl_lets_strangers_write(path) {
        return Some("can be written by others, through its access control list".to_owned());
    }
    None
}

fn is_trusted_group(group: u32) -> bool {
    group == 0 || group == Gid::effective().as_raw()
}

fn is_trusted_user(user: u32) -> bool {
    if user == 0 || user == Uid::effective().as_raw() {
        return true;
    }
    let own_group = Gid::effective();
    let Ok(Some(user)) = User::from_uid(Uid::from_raw(user)) else {
        return false;
    };
    let members = match Group::from_gid(own_group) {
        Ok(Some(group)) => group.mem,
        _ => Vec::new(),
    };
    user.gid == own_group || members.contains(&user.name)
}

/// Reads a file's POSIX access control list as Linux keeps it: a version of 4 bytes, and then for each
/// entry a tag and permissions of 2 bytes each, and an id of 4.
fn acl_lets_strangers_write(path: &Path) -> bool {
    const NAMED_USER: u16 = 2;
    const NAMED_GROUP: u16 = 8;
    const WRITE: u16 = 2;
    let Ok(Some(list)) = xattr::get(path, "system.posix_acl_access") else {
        return false;
    };
    for entry in list.get(4..).unwrap_or_default().chunks_exact(8) {
        let tag = u16::from_le_bytes([entry[0], entry[1]]);
        let permissions = u16::from_le_bytes([entry[2], entry[3]]);
        let id = u32::from_le_bytes([entry[4], entry[5], entry[6], entry[7]]);
        let is_stranger = match tag {
            NAMED_USER => !is_trusted_user(id),
            NAMED_GROUP => !is_trusted_group(id),
            _ => false,
        };
        if is_stranger && permissions & WRITE != 0 {
            return true;
        }
    }
    false
}
