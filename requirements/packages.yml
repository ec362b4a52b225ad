# What a Kubernetes or Rook node needs from its distribution. Choose yours with --distro.

architectures: [amd64, arm64]

components:
  node:
    packages:
      debian-12:
        [ca-certificates, chrony, conntrack, curl, ethtool, iproute2, ipset, iptables, ipvsadm, kmod, mount,
         nfs-common, nftables, socat]
      debian-13:
        [ca-certificates, chrony, conntrack, curl, ethtool, iproute2, ipset, iptables, ipvsadm, kmod, mount,
         nfs-common, nftables, socat]
      ubuntu-24.04:
        [ca-certificates, chrony, conntrack, curl, ethtool, iproute2, ipset, iptables, ipvsadm, kmod, mount,
         nfs-common, nftables, socat]
      almalinux-9:
        [ca-certificates, chrony, conntrack-tools, container-selinux, ethtool, iproute, iproute-tc, ipset,
         iptables-nft, ipvsadm, kmod, nfs-utils, nftables, socat, tar, util-linux]
      # kube-proxy and the pod networks need kernel-modules-extra, in the version of the kernel that runs.
      almalinux-10:
        [ca-certificates, chrony, conntrack-tools, container-selinux, ethtool, iproute, iproute-tc, ipset,
         iptables-nft, ipvsadm, kernel-modules-extra, kmod, nfs-utils, nftables, socat, tar, util-linux]
      # kube-proxy and the pod networks need kernel-modules-extra, in the version of the kernel that runs.
      rocky-10:
        [ca-certificates, chrony, conntrack-tools, container-selinux, ethtool, iproute, iproute-tc, ipset,
         iptables-nft, ipvsadm, kernel-modules-extra, kmod, nfs-utils, nftables, socat, tar, util-linux]

  rook:
    packages:
      debian-12: [cryptsetup-bin, gdisk, lvm2, udev]
      debian-13: [cryptsetup-bin, gdisk, lvm2, udev]
      ubuntu-24.04: [cryptsetup-bin, gdisk, lvm2, udev]
      almalinux-9: [cryptsetup, gdisk, lvm2]
      almalinux-10: [cryptsetup, lvm2] # it has no gdisk
      rocky-10: [cryptsetup, lvm2] # it has no gdisk

distros:
  debian-12:
    type: deb
    repos:
      - url: https://mirrors.edge.kernel.org/debian
        alternates: [https://mirror.init7.net/debian]
        suites: [bookworm, bookworm-updates]
        keys: [https://ftp-master.debian.org/keys/archive-key-12.asc]
      - url: https://mirrors.ocf.berkeley.edu/debian-security
        alternates: [https://debian.ethz.ch/debian-security]
        suites: [bookworm-security]
        keys: [https://ftp-master.debian.org/keys/archive-key-12-security.asc]

  debian-13:
    type: deb
    repos:
      - url: https://mirrors.edge.kernel.org/debian
        alternates: [https://mirror.init7.net/debian]
        suites: [trixie, trixie-updates]
        keys: [https://ftp-master.debian.org/keys/archive-key-13.asc]
      - url: https://mirrors.ocf.berkeley.edu/debian-security
        alternates: [https://debian.ethz.ch/debian-security]
        suites: [trixie-security]
        keys: [https://ftp-master.debian.org/keys/archive-key-13-security.asc]

  ubuntu-24.04:
    type: deb
    repos:
      - url: https://mirrors.edge.kernel.org/ubuntu
        alternates: [https://mirror.init7.net/ubuntu]
        arch: [amd64]
        suites: [noble, noble-updates, noble-security]
        keys: &ubuntu-keys
          - https://keyserver.ubuntu.com/pks/lookup?op=get&search=0xF6ECB3762474EDA9D21B7022871920D1991BC93C
      - url: http://ports.ubuntu.com/ubuntu-ports
        arch: [arm64, arm/v7, ppc64le, riscv64, s390x]
        suites: [noble, noble-updates, noble-security]
        keys: *ubuntu-keys

  almalinux-9:
    type: rpm
    repos:
      - url: https://repo.almalinux.org/almalinux/9/BaseOS/${machine}/os
        keys: [https://repo.almalinux.org/almalinux/RPM-GPG-KEY-AlmaLinux-9]
      - url: https://repo.almalinux.org/almalinux/9/AppStream/${machine}/os
        keys: [https://repo.almalinux.org/almalinux/RPM-GPG-KEY-AlmaLinux-9]

  almalinux-10:
    type: rpm
    repos:
      - url: https://repo.almalinux.org/almalinux/10/BaseOS/${machine}/os
        keys: [https://repo.almalinux.org/almalinux/RPM-GPG-KEY-AlmaLinux-10]
      - url: https://repo.almalinux.org/almalinux/10/AppStream/${machine}/os
        keys: [https://repo.almalinux.org/almalinux/RPM-GPG-KEY-AlmaLinux-10]

  rocky-10:
    type: rpm
    repos:
      - url: https://dl.rockylinux.org/pub/rocky/10/BaseOS/${machine}/os
        keys: [https://dl.rockylinux.org/pub/rocky/RPM-GPG-KEY-Rocky-10]
      - url: https://dl.rockylinux.org/pub/rocky/10/AppStream/${machine}/os
        keys: [https://dl.rockylinux.org/pub/rocky/RPM-GPG-KEY-Rocky-10]
