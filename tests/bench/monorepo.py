"""One repository made of real projects, in C, Python and JavaScript."""

import subprocess
from pathlib import Path

from harness import debian

# Debian's packages of sources, by about how many files the repository has with them.
BULK = {3_000: "python3-django", 30_000: "python3-django python3-sympy ansible golang-1.19-src"}

FETCH = """
mkdir debs js install; cd debs
apt-get -qq download python3-toolz {bulk} 2>/dev/null
for deb in *.deb; do dpkg -x $deb all; done
mv all/usr/lib/python3/dist-packages ../src; test ! -e all/usr/share/go-1.19 || mv all/usr/share/go-1.19 ../src/go
rm -r ./*; {apt} src source lua5.4 >/dev/null 2>&1; cd ..
mkdir c; cp debs/*/src/*.[ch] c; rm -r debs apt c/luac.c
echo '#define DEB_HOST_MULTIARCH "any"' >c/lua5.4-deb-multiarch.h
printf 'lua: $(patsubst %%.c,%%.o,$(wildcard *.c))\\n\\t$(CC) -o $@ $^ -lm\\n' >c/Makefile
find src -type l -delete; find src -name .gitignore -delete; tar cf tree.tar -C src django/contrib/admin
cd js; tar xzf $(npm pack -s minimist@1.2.8); mv package minimist
npm install -s --prefix . --ignore-scripts tape@5.9.0 typescript@5.4.5 rxjs@7.8.1
cd ../install; npm install -s --prefix . --cache cache --ignore-scripts tape@5.9.0
npm ci -s --cache cache --ignore-scripts; rm -r node_modules; cd ..
printf '%s\\n' node_modules cache '*.o' /c/lua __pycache__ >.gitignore
git init -q; git config user.name A; git config user.email a@example.com; git config gc.auto 0
git add -A; git commit -qm Start; git gc -q
"""


def fetch(files: int) -> Path:
    folder = debian.cache_folder() / f"monorepo-{files}"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        subprocess.run(["rm", "-rf", draft], check=True)
        draft.mkdir()
        subprocess.run(["bash", "-ec", FETCH.format(bulk=BULK[files], apt=debian.SOURCE_INDEX)], cwd=draft, check=True)
        draft.rename(folder)
    return folder
