// Shell lines for a guest that holds a count in one process's memory, and nowhere else.
export const START_COUNTER =
  "mkfifo /run/ask /run/told; (n=0; while read -r _ </run/ask; do n=$((n + 1)); echo $n >/run/told; done) </dev/null >/dev/null 2>&1 & true";

/** Adds one, and prints the count. */
export const COUNT = "echo >/run/ask && cat /run/told";

/** Prints its hostname, MAC, machine id, fresh bytes of getrandom's generator, how many keys may log in, and the time. */
export const IDENTITY =
  "hostname; cat /sys/class/net/eth0/address /etc/machine-id /proc/sys/kernel/random/uuid; wc -l </root/.ssh/authorized_keys; date +%s";
