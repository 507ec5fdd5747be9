// The shell that runs in a cloud image. It is the same for every VM: settings reach it as files on the seed.
import { ARCHITECTURE } from "../../system/architecture.ts";
import { NATIVE_NAME } from "../../system/native.ts";
import { READY_MARKER } from "../settings.ts";

export const SEED_LABEL = "cidata";
export const SEED_FILES = {
  hostKey: "hearth-host-key",
  keys: "hearth-authorized-keys",
  user: "hearth-user",
  settings: "hearth-settings",
  agent: NATIVE_NAME,
};

/**
 * Given to cloud-init as the instance's only public key, which it is not. Whoever ends up with
 * this line is the default user, whatever the image and the user data made of that.
 */
export const DEFAULT_USER_MARK = "ssh-ed25519 hearth-default-user";

const FOLDER = "/etc/ssh/hearth";

/**
 * Runs before each start or reload of sshd, and so after whatever user data did to it. hearth's keys
 * have files of their own, which cloud-init and the guest's users have no cause to touch. It keeps
 * to the shell's builtins where it can, since starting a program under emulation can take seconds.
 */
const PREPARE_SSHD = String.raw`# Written by hearth. Gives sshd this VM's host key and authorized keys.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
NL='
'
own=${FOLDER}
work=/run/hearth-sshd
config=/etc/ssh/sshd_config
[ -f $config ] || config=/usr/etc/ssh/sshd_config
drop_in=/etc/ssh/sshd_config.d/00-00-hearth.conf
default_user=/var/lib/cloud/instance/hearth-default-user

# Sets $text to the contents of file $1.
load() {
  text=
  [ -f "$1" ] && while IFS= read -r line || [ -n "$line" ]; do text=$text$line$NL; done <"$1"
}

# Writes only what changed, so that a full disk locks nobody out.
put() {
  load "$1"
  [ "$text" = "$2" ] || printf %s "$2" >"$1"
}

# Unlike hearth's own files, this one could not be made again after a power cut.
put_config() {
  load $config
  [ "$text" = "$1" ] || { cp -p $config $config.new && printf %s "$1" >$config.new && sync && mv $config.new $config; }
}

read_seed() {
  mount -t iso9660 -o ro LABEL=${SEED_LABEL} $work/seed || return
  load $work/seed/${SEED_FILES.keys}
  keys=$text
  load $work/seed/${SEED_FILES.user}
  own_user=${"$"}{text%"$NL"}
  load $work/seed/${SEED_FILES.hostKey}
  host_key=$text
  umount $work/seed
  [ -n "$host_key" ]
}

# Sets $theirs to sshd_config without hearth's lines, and $probe to one that also leaves out the drop-in.
read_config() {
  theirs= probe= inside= started= includes=
  while IFS= read -r line || [ -n "$line" ]; do
    case $line in
      '# BEGIN hearth'*) inside=1 && continue ;;
      '# END hearth') inside= && continue ;;
    esac
    [ -z "$inside" ] || continue
    theirs=$theirs$line$NL
    case $started$line in
      '' | '#'*) ;;
      'Include /etc/ssh/sshd_config.d/*.conf')
        started=1 includes=1
        for file in /etc/ssh/sshd_config.d/*.conf; do
          [ "$file" = $drop_in ] || probe=$probe"Include \"$file\"$NL"
        done ;;
      *) started=1 probe=$probe$line$NL ;;
    esac
  done <$config
}

find_default_user() {
  while IFS=: read -r name _ _ _ _ home _; do
    load "$home/.ssh/authorized_keys"
    case $text in *'${DEFAULT_USER_MARK}'*) ;; *) continue ;; esac
    # Those whom cloud-init sends elsewhere have it after a forced command.
    case $NL$text in *"$NL"'${DEFAULT_USER_MARK}'*) [ "$name" = root ] || echo "$name" >$default_user ;; esac
    sed -i '/${DEFAULT_USER_MARK}/d' "$home/.ssh/authorized_keys"
  done </etc/passwd
}

install_keys() {
  user=root
  [ -s $default_user ] && read -r user <$default_user
  (umask 077 && put $own/host-key "$host_key")
  for name in root "$user" $own_user; do put "$own/keys/$name" "$keys"; done
  for file in "$own"/keys/*; do
    case $file in "$own/keys/root" | "$own/keys/$user" | "$own/keys/$own_user") ;; *) rm -f "$file" ;; esac
  done
}

# Whether sshd, left to itself, would have a setting that starts with $1.
has() {
  case $NL$effective$NL in *"$NL$1"*) ;; *) false ;; esac
}

# sshd takes the first value of a setting, and the first host key of a type.
print_settings() {
  files= named=
  while read -r name value; do
    [ "$name" = authorizedkeysfile ] && files=$value
    [ "$name" = hostkey ] && [ "$value" != $own/host-key ] && named=1
  done <$work/effective
  echo '# BEGIN hearth: rewritten whenever sshd starts'
  echo "HostKey $own/host-key"
  # Naming one host key turns the default ones off.
  [ -n "$named" ] || for file in /etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_ecdsa_key; do
    [ -f $file ] && echo "HostKey $file"
  done
  echo "AuthorizedKeysFile $own/keys/%u $files"
  # cloud-init takes the last value, and must go on writing to the usual file.
  echo "AuthorizedKeysFile $files"
  echo 'PubkeyAuthentication yes'
  has 'permitrootlogin yes' || echo 'PermitRootLogin prohibit-password'
  has 'allowusers ' && echo 'AllowUsers root'
  has 'allowgroups ' && echo 'AllowGroups root'
  has "port 22$NL" || echo 'Port 22'
  echo '# END hearth'
}

umask 077
[ -d $work/seed ] || mkdir -p $work/seed
umask 022
[ -d $own/keys ] && [ -d /run/sshd ] || mkdir -p $own/keys /run/sshd
read_config || exit

# A copy of this disk that runs elsewhere must not let this VM's keys in.
if ! read_seed; then
  rm -rf $own/host-key $own/keys $drop_in
  put_config "$theirs"
  exit
fi
find_default_user
install_keys

[ -n "$includes" ] || [ ! -f $drop_in ] || rm $drop_in
printf %s "$probe" >$work/config
sshd -T -f $work/config -h $own/host-key -C user=nobody,host=localhost,addr=127.0.0.1 >$work/printed || exit
# From OpenSSH 10.4 the names are in mixed case. The values must keep theirs.
sed 'h; s/ .*//; y/ABCDEFGHIJKLMNOPQRSTUVWXYZ/abcdefghijklmnopqrstuvwxyz/; G; s/\n[^ ]*//' $work/printed >$work/effective || exit
load $work/effective
effective=$text

# Without PAM, sshd refuses even keys for an account whose password is "!".
has 'usepam yes' || ! grep -q '^root:![!*]*:' /etc/shadow || sed -i 's/^root:![!*]*:/root:*:/' /etc/shadow

ours=$(print_settings)$NL
if [ -n "$includes" ]; then
  [ -d /etc/ssh/sshd_config.d ] || mkdir /etc/ssh/sshd_config.d
  put $drop_in "$ours" && put_config "$theirs"
else
  put_config "$ours$theirs"
fi`;

const ANNOUNCE = `echo ${READY_MARKER} >/dev/${ARCHITECTURE.serialConsole}`;

const SERVICE_DROP_IN = `# Written by hearth.
[Unit]
# Until then, only root may log in.
After=systemd-user-sessions.service

[Service]
# An emulated guest on a busy host can need more than the usual 90 s.
TimeoutStartSec=10min
ExecStartPre=-/bin/sh ${FOLDER}/prepare-sshd
ExecStartPost=-/bin/sh -c '${ANNOUNCE}'
ExecReload=
ExecReload=/bin/sh ${FOLDER}/prepare-sshd
ExecReload=/bin/kill -HUP $MAINPID`;

/** The agent comes from the seed at each boot, so it is always the host's version. /run may not allow programs. */
const START_AGENT = `# Written by hearth. Runs the guest agent, if this disk was booted with hearth's seed.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
own=/run/hearth
if [ ! -x $own/${NATIVE_NAME} ]; then
  mkdir -p $own && mount -t tmpfs -o mode=755 tmpfs $own && mkdir -m 700 $own/private $own/private/seed || exit
  mount -t iso9660 -o ro LABEL=${SEED_LABEL} $own/private/seed || exit 0
  install -m 755 $own/private/seed/${SEED_FILES.agent} $own/${NATIVE_NAME}
  install -m 600 $own/private/seed/${SEED_FILES.settings} $own/private/settings
  umount $own/private/seed
  $own/${NATIVE_NAME} guest set-up
fi
[ "$1" != set-up ] || exit 0
[ ! -x $own/${NATIVE_NAME} ] || exec $own/${NATIVE_NAME} guest agent cloud-image`;

const AGENT_SERVICE = `# Written by hearth.
[Unit]
Description=hearth's guest agent
DefaultDependencies=no
After=local-fs.target
Conflicts=shutdown.target
Before=shutdown.target

[Service]
ExecStart=/bin/sh ${FOLDER}/start-agent
Restart=on-failure
RestartForceExitStatus=SIGTERM
RestartSec=1
# Users' commands run below it.
Delegate=yes
KillMode=process
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy=multi-user.target`;

const WITHOUT_SYSTEMD = `#!/bin/sh
# Written by hearth.
setsid /bin/sh ${FOLDER}/start-agent </dev/null >/dev/null 2>&1 &
/bin/sh ${FOLDER}/prepare-sshd && { service sshd restart || service ssh restart; } && ${ANNOUNCE}`;

/**
 * cloud-init runs this early in every boot, and no cloud-config key can replace it. What it
 * installs goes on working if cloud-init is later disabled.
 */
export const BOOT_HOOK = `#cloud-boothook
#!/bin/sh
umask 022
changed=
keep() {
  text=$(cat)
  [ -f "$1" ] && [ "$text" = "$(cat "$1")" ] && return
  mkdir -p "$(dirname "$1")" && printf '%s\\n' "$text" >"$1.new" && chmod "$2" "$1.new" && mv "$1.new" "$1" && changed=1
}
# At the first boot of a copy of another machine's disk, that machine's id is replaced.
if [ ! -e /var/lib/cloud/instance/sem/config_ssh ] && [ "$(ls /var/lib/cloud/instances | wc -l)" -gt 1 ]; then
  tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
  [ -L /var/lib/dbus/machine-id ] || [ ! -f /var/lib/dbus/machine-id ] || cp /etc/machine-id /var/lib/dbus/machine-id
  [ ! -d /run/systemd/system ] || systemctl --no-block try-restart systemd-journald
fi
keep ${FOLDER}/prepare-sshd 644 <<'END_OF_FILE'
${PREPARE_SSHD}
END_OF_FILE
keep ${FOLDER}/start-agent 644 <<'END_OF_FILE'
${START_AGENT}
END_OF_FILE
# At later boots the agent has started by now. At the first, the VM's user and mounts come before cloud-init's work.
[ -f /etc/systemd/system/hearth-agent.service ] || sh ${FOLDER}/start-agent set-up
if [ -d /run/systemd/system ]; then
  keep /etc/systemd/system/hearth-agent.service 644 <<'END_OF_FILE'
${AGENT_SERVICE}
END_OF_FILE
  for unit in ssh sshd; do
    keep /etc/systemd/system/$unit.service.d/hearth.conf 644 <<'END_OF_FILE'
${SERVICE_DROP_IN}
END_OF_FILE
  done
  # Enabling it also has systemd read the changed files.
  [ -z "$changed" ] || systemctl --quiet enable hearth-agent.service || systemctl daemon-reload
  systemctl --no-block start hearth-agent.service
else
  keep /var/lib/cloud/scripts/per-boot/hearth 755 <<'END_OF_FILE'
${WITHOUT_SYSTEMD}
END_OF_FILE
fi
`;
