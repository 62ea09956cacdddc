#!/usr/bin/env bash
# Inside systemd.sh, sets a site up with release 0.3 by that release's own guide, and then follows the changelog.
old=$REPOSITORY/target/tools/release-0.3
GUIDE=$old/docs/start-slurm.md
# shellcheck source=tests/product/support/guide.sh
. "$REPOSITORY/tests/product/support/guide.sh"
# shellcheck source=tests/product/support/slurm_site.sh
. "$REPOSITORY/tests/product/support/slurm_site.sh"

# A stand-in for the build, which .ci/run has done.
cargo() { install -D -t ~/.cargo/bin "$old/bin/migtune"; }
ln -sfn "$old/deploy" deploy
PATH=~/.cargo/bin:$PATH

for number in 1. 2. 3. 5. 6. 7.; do step $number; done
eventually shows 7. again sbatch
say "$(migtune --version) applied: $(request)"
# Accounting forgets a job, so that only the old history can have it.
mariadb slurm_acct_db -e "delete from t_job_table where job_name = 'weeks-ago'"

GUIDE=$REPOSITORY/CHANGELOG.md
step Controllers
hash -r
eventually has_renewed
say "$(migtune --version) applied: $(request), running: [$(active_units)]"
say "the server has: $(curl --silent http://127.0.0.1:9480/policy-status | grep -oP '"(mode|warnings)":[^,]*' | xargs)"
say "stored: $(stored_runs | cut -d, -f1 | uniq -c | xargs)"
say "in the backup: $("$old/bin/migtune" history export --history /root/migtune-0.3/migtune.db | grep -c ^root/) runs"

cp /etc/slurm/job_submit.lua "$desk"
sed -i /migtune/d /etc/slurm/job_submit.lua
systemctl restart migtune-policy
curl --silent http://127.0.0.1:9480/policy-status | grep -q "job_submit.lua does not name migtune"
cp "$desk/job_submit.lua" /etc/slurm/

# Slurm now hides users' jobs from each other, in accounting alone.
echo PrivateData=jobs >>/etc/slurm/slurmdbd.conf
systemctl restart slurmdbd
eventually sacct
systemctl restart migtune-policy 2>/dev/null || true
eventually sh -c 'journalctl -u migtune-policy | grep MIGTUNE_PRIVATE=true'
say "with PrivateData and an open server: $(request)"
echo MIGTUNE_PRIVATE=true >>/etc/migtune/serve.env
systemctl restart migtune
systemctl restart migtune-policy
say "with a private server: $(request)"
