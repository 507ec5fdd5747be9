// The shell that runs in a cloud image. It is the same for every VM: settings reach it as files on the seed.
import { READY_MARKER } from "../guest-settings.ts";

export const SEED_LABEL = "cidata";
export const SEED_FILES = { hostKey: "hearth-host-key", keys: "hearth-authorized-keys" };

/**
 * Given to cloud-init as the instance's only public key, which it is not. Whoever ends up with
 * this line is the default user, whatever the image and the user data made of that.
 */
export const DEFAULT_USER_MARK = "ssh-ed25519 hearth-default-user";

const FOLDER = "/etc/ssh/hearth";

/**
 * Runs before each start or reload of sshd, and so after whatever user data did to it. hearth's keys
 * have files of their own, which cloud-init and the guest's users have no cause to touch.
 */
const PREPARE_SSHD = String.raw`# Written by hearth. Gives sshd this VM's host key and authorized keys.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022
own=${FOLDER}
config=/etc/ssh/sshd_config
[ -f $config ] || config=/usr/etc/ssh/sshd_config
drop_in=/etc/ssh/sshd_config.d/00-00-hearth.conf
default_user=/var/lib/cloud/instance/hearth-default-user
tmp=$(mktemp -d /run/hearth.XXXXXX) && mkdir -p "$tmp/seed" $own/keys /run/sshd || exit
trap 'umount "$tmp/seed" 2>/dev/null; rm -rf "$tmp"' EXIT

# Copies $1 to $2 with mode $3. It writes only what changed, so a full disk locks nobody out.
put() {
  cmp -s "$1" "$2" || { (umask 077 && cat "$1" >"$2.new") && chmod "$3" "$2.new" && sync "$2.new" && mv "$2.new" "$2"; }
}

find_default_user() {
  while IFS=: read -r name _ _ _ _ home _; do
    file=$home/.ssh/authorized_keys
    [ -f "$file" ] && grep -qF '${DEFAULT_USER_MARK}' "$file" || continue
    [ "$name" != root ] && grep -qx '${DEFAULT_USER_MARK} *' "$file" && echo "$name" >$default_user
    sed -i '/${DEFAULT_USER_MARK}/d' "$file"
  done </etc/passwd
}

install_keys() {
  user=root
  [ -s $default_user ] && read -r user <$default_user
  put "$tmp/seed/${SEED_FILES.hostKey}" $own/host-key 600
  for name in root "$user"; do put "$tmp/seed/${SEED_FILES.keys}" "$own/keys/$name" 644; done
  for file in "$own"/keys/*; do
    case $file in "$own/keys/root" | "$own/keys/$user") ;; *) rm -f "$file" ;; esac
  done
}

setting() {
  sed -n "s/^$1 //p" "$tmp/effective"
}

# sshd takes the first value of a setting, and the first host key of a type.
print_settings() {
  echo '# BEGIN hearth: rewritten whenever sshd starts'
  echo "HostKey $own/host-key"
  # Naming one host key turns the default ones off.
  setting hostkey | grep -qv "^$own/" || for file in /etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_ecdsa_key; do
    [ -f $file ] && echo "HostKey $file"
  done
  echo "AuthorizedKeysFile $own/keys/%u $(setting authorizedkeysfile)"
  # cloud-init takes the last value, and must go on writing to the usual file.
  echo "AuthorizedKeysFile $(setting authorizedkeysfile)"
  echo 'PubkeyAuthentication yes'
  [ "$(setting permitrootlogin)" = yes ] || echo 'PermitRootLogin prohibit-password'
  [ -z "$(setting allowusers)" ] || echo 'AllowUsers root'
  [ -z "$(setting allowgroups)" ] || echo 'AllowGroups root'
  setting port | grep -qx 22 || echo 'Port 22'
  echo '# END hearth'
}

sed '/^# BEGIN hearth/,/^# END hearth/d' $config >"$tmp/theirs" || exit
mode=$(stat -L -c %a $config)

# A copy of this disk that runs elsewhere must not let this VM's keys in.
if ! mount -t iso9660 -o ro LABEL=${SEED_LABEL} "$tmp/seed" || [ ! -f "$tmp/seed/${SEED_FILES.hostKey}" ]; then
  rm -rf $own/host-key $own/keys $drop_in
  put "$tmp/theirs" $config "$mode"
  exit
fi

find_default_user
install_keys

[ -f $drop_in ] && mv $drop_in $drop_in.aside
"$(command -v sshd)" -T -f "$tmp/theirs" -h $own/host-key -C user=nobody,host=localhost,addr=127.0.0.1 >"$tmp/effective"
valid=$?
[ -f $drop_in.aside ] && mv $drop_in.aside $drop_in
[ $valid = 0 ] || exit $valid

# Without PAM, sshd refuses even keys for an account whose password is "!".
[ "$(setting usepam)" = yes ] || ! grep -q '^root:![!*]*:' /etc/shadow || sed -i 's/^root:![!*]*:/root:*:/' /etc/shadow

print_settings >"$tmp/ours"
if grep -Ev '^[[:space:]]*(#|$)' "$tmp/theirs" | head -n 1 | grep -Eq '^Include +(/etc/ssh/)?sshd_config\.d/\*\.conf'; then
  mkdir -p /etc/ssh/sshd_config.d && put "$tmp/ours" $drop_in 644 && put "$tmp/theirs" $config "$mode"
else
  rm -f $drop_in
  cat "$tmp/ours" "$tmp/theirs" >"$tmp/both" && put "$tmp/both" $config "$mode"
fi`;

const ANNOUNCE = `echo ${READY_MARKER} >/dev/ttyS0`;

const SERVICE_DROP_IN = `# Written by hearth.
[Unit]
# Until then, only root may log in.
After=systemd-user-sessions.service

[Service]
ExecStartPre=-/bin/sh ${FOLDER}/prepare-sshd
ExecStartPost=-/bin/sh -c '${ANNOUNCE}'
ExecReload=
ExecReload=/bin/sh ${FOLDER}/prepare-sshd
ExecReload=/bin/kill -HUP $MAINPID`;

const WITHOUT_SYSTEMD = `#!/bin/sh
# Written by hearth.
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
keep ${FOLDER}/prepare-sshd 644 <<'END_OF_FILE'
${PREPARE_SSHD}
END_OF_FILE
if [ -d /run/systemd/system ]; then
  for unit in ssh sshd; do
    keep /etc/systemd/system/$unit.service.d/hearth.conf 644 <<'END_OF_FILE'
${SERVICE_DROP_IN}
END_OF_FILE
  done
  [ -z "$changed" ] || systemctl daemon-reload
else
  keep /var/lib/cloud/scripts/per-boot/hearth 755 <<'END_OF_FILE'
${WITHOUT_SYSTEMD}
END_OF_FILE
fi
`;
