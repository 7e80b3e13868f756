#!/usr/bin/env bash
# Prints the home of a Java that Spark accepts, installing one if there is none. All else goes to stderr.
#
#   JAVA_HOME=$(infra/ensure-java.sh [FOLDER])
#
# FOLDER (default .venv/jvm) is where a Java from conda-forge goes.
set -euo pipefail

readonly oldest=17
readonly debian_package=openjdk-$oldest-jre-headless
folder=${1:-.venv/jvm}
[[ $folder == /* ]] || folder=$PWD/$folder

has() { command -v "$1" >/dev/null; }

# Ends the script if this java runs and is new enough. Java itself names its home, through any links and shims.
finish_if_good() {
    local settings
    settings=$("$1" -XshowSettings:properties -version 2>&1) || return 0
    # Java 8 calls itself 1.8, which reads as 1.
    [[ $settings =~ java\.specification\.version\ =\ ([0-9]+) ]] || return 0
    ((BASH_REMATCH[1] >= oldest)) || return 0
    sed -n 's/^ *java\.home = //p' <<<"$settings"
    exit 0
}

apt_get() {
    if ((EUID == 0)); then
        DEBIAN_FRONTEND=noninteractive apt-get "$@"
    else
        sudo env DEBIAN_FRONTEND=noninteractive apt-get "$@"
    fi
}

# The java on PATH may be an older one even with this package installed.
debian_java() { dpkg -L "$debian_package" 2>/dev/null | grep '/bin/java$' || true; }

[[ -z ${JAVA_HOME:-} ]] || finish_if_good "$JAVA_HOME/bin/java"
finish_if_good java
finish_if_good "$folder/bin/java"

if has apt-get; then
    finish_if_good "$(debian_java)"
    if ((EUID == 0)) || has sudo; then
        echo "Spark needs Java $oldest or later: installing $debian_package." >&2
        # One unreachable source fails the update, though the others may hold the package.
        apt_get update >&2 || true
        if apt_get install -y --no-install-recommends "$debian_package" >&2; then
            finish_if_good "$(debian_java)"
        fi
    fi
fi

for installer in micromamba mamba conda; do
    has "$installer" || continue
    echo "Spark needs Java $oldest or later: installing conda-forge's into $folder." >&2
    if "$installer" create -y -q -p "$folder" --override-channels -c conda-forge "openjdk=$oldest" >&2; then
        finish_if_good "$folder/bin/java"
    fi
done

echo "Spark needs Java $oldest or later. None is in JAVA_HOME or on PATH, and neither apt-get nor conda could" \
    "install one. Install OpenJDK $oldest and set JAVA_HOME to it, or install micromamba; then run this again." >&2
exit 1
