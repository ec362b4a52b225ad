# shellcheck shell=bash
# An apt for arm64 that has nothing installed, and none of this machine's settings.

# new_apt NAME SOURCE: SOURCE is one line of sources.list.
new_apt() {
  local root=$WORK/$1
  mkdir -p "$root"/{etc/apt/{apt.conf.d,preferences.d,sources.list.d},var/{lib/apt/lists,cache/apt/archives}/partial}
  echo "$2" >"$root/etc/apt/sources.list"
  : >"$root/status"
  cat >"$root/apt.conf" <<CONF
Dir "$root"; Dir::State::status "$root/status";
APT { Architecture "arm64"; Architectures { "arm64"; }; Install-Recommends "false"; Sandbox::User "$(id -un)"; };
Acquire::Languages "none";
CONF
}

# in_apt NAME ARGUMENT...: runs apt-get.
in_apt() { APT_CONFIG=$WORK/$1/apt.conf LC_ALL=C apt-get "${@:2}"; }
