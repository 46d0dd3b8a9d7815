use super::*;

#[test]
fn a_mount_is_known_by_its_type_whatever_its_path_and_options() {
    let table = "29 1 254:0 / / rw shared:1 - ext4 /dev/vda rw
31 29 0:52 / /mnt/a\\040-\\040tmpfs rw,nosuid shared:7 master:2 - fuse.sshfs host:/ rw
30 29 0:24 / /dev/shm rw - tmpfs shm rw
32 29 0:40 / /sys/fs/fuse/connections rw - fusectl fusectl rw";
    assert_eq!(parse(table), [(makedev(0, 24), Medium::Memory), (makedev(0, 52), Medium::Remote)]);
}
