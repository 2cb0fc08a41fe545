"""random_operations.py SEED...: changes the folder named SEED at random, and prints all that it sees."""

import errno
import os
import random
import shutil
import stat
import sys

NAMES = "abc"


def plant(root):
    """The user's files."""
    for folder in ("a/a", "a/b", "b"):
        os.makedirs(f"{root}/{folder}")
    for file in ("a/a/a", "a/c", "b/a", "c"):
        write(f"{root}/{file}", "w", file)
    os.symlink("a/a", f"{root}/b/b")
    os.symlink("a", f"{root}/a/a/b")


def write(path, mode, text):
    with open(path, mode) as file:
        file.write(text)


def read(path):
    with open(path) as file:
        return file.read()


def describe(path):
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return "link", os.readlink(path)
    if stat.S_ISDIR(status.st_mode):
        return {
            e.name: (e.is_dir(follow_symlinks=False), describe(e.path))
            for e in sorted(os.scandir(path), key=str)
        }
    return oct(status.st_mode), status.st_size, read(path)


def write_from_inside(path):
    """Reaches a file through the working directory."""
    start = os.getcwd()
    os.chdir(path)
    try:
        write("c", "a", "inside")
        return os.getcwd(), sorted(os.listdir())
    finally:
        os.chdir(start)


def write_by_descriptor(path):
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    file = os.open("a", os.O_CREAT | os.O_RDONLY, 0o666, dir_fd=folder)
    os.fchmod(file, 0o750 if stat.S_ISREG(os.fstat(file).st_mode) else 0o755)
    os.close(file)
    os.close(folder)


OPERATIONS = {
    "write": lambda p, q: write(p, "w", q),
    "append": lambda p, q: write(p, "a", q),
    "overwrite": lambda p, q: write(p, "r+", "#"),
    "create": lambda p, q: write(p, "x", q),
    "read": lambda p, q: read(p),
    "truncate": lambda p, q: os.truncate(p, 1),
    "mkdir": lambda p, q: os.mkdir(p),
    "makedirs": lambda p, q: os.makedirs(p, exist_ok=True),
    "rmdir": lambda p, q: os.rmdir(p),
    "unlink": lambda p, q: os.unlink(p),
    "rmtree": lambda p, q: shutil.rmtree(p),
    "rename": os.rename,
    "symlink": lambda p, q: os.symlink(q, p),
    "link": lambda p, q: os.link(p, "d", follow_symlinks=False) or os.unlink("d"),
    "copy": shutil.copy2,
    "touch": lambda p, q: os.utime(p, (5, 5)) or os.stat(p).st_mtime,
    "realpath": lambda p, q: (os.path.realpath(p), os.access(p, os.F_OK)),
    "inside": lambda p, q: write_from_inside(p),
    "descriptor": lambda p, q: write_by_descriptor(p),
    "describe": lambda p, q: describe(p),
}


def run(seed):
    chooser = random.Random(seed)
    for _ in range(60):
        name = chooser.choice(sorted(OPERATIONS))
        paths = ["/".join(chooser.choices(NAMES, k=chooser.choice((1, 1, 2, 2, 3)))) for _ in range(2)]
        try:
            outcome = OPERATIONS[name](*paths)
        except OSError as error:
            outcome = errno.errorcode.get(error.errno, type(error))
        print(seed, name, *paths, outcome)
    print(describe("."))


if __name__ == "__main__":
    top = os.getcwd()
    for argument in sys.argv[1:]:
        os.chdir(f"{top}/{argument}")
        run(int(argument))
