# PyInstaller's recipe for both platforms. packaging/build runs it in a clean environment.
import os
import sys
from pathlib import Path

from PyInstaller.depend.bindepend import get_imports
from PyInstaller.utils.hooks import (
    collect_data_files,
    collect_dynamic_libs,
    collect_submodules,
    copy_metadata,
    get_package_paths,
)

sys.path.append(SPECPATH)
from icons import write_icns
from notices import write_licences

from app import __version__, i18n, paths

MAC = sys.platform == "darwin"
# Unused, and either not ours to pass on (GPL only; the builder's CUDA) or large.
UNWANTED = ("virtualkeyboard", "libcuda", "qgtk3", "eglfs", "qvnc", "qpdf")


def modules_in(package):
    """Without importing them: a build machine need not have a GPU."""
    parent, folder = map(Path, get_package_paths(package))
    files = (file.relative_to(parent).with_suffix("") for file in folder.rglob("*.py"))
    return [".".join(file.parts).removesuffix(".__init__") for file in files]


def wanted(entries):
    return [entry for entry in entries if not any(name in entry[0].lower() for name in UNWANTED)]


def without_unused_system_libraries(binaries):
    """Those of the dropped plug-ins, and any that some package merely probes for."""
    # Not the extension modules at the top level, such as chardet's, which Python imports by name.
    libraries = (name for name, _, kind in binaries if kind != "EXTENSION")
    system = {name for name in libraries if "/" not in name and "libpython" not in name}
    own = [source for name, source, _ in binaries if name not in system]
    unused = system - {name for source in own for name, _ in get_imports(source)}
    return [entry for entry in binaries if entry[0] not in unused]


analysis = Analysis(
    ["launch.py"],
    # All of these are imported by name at run time.
    hiddenimports=[
        *modules_in("app"),
        *modules_in("mlx"),
        *modules_in("mlx_lm"),
        *collect_submodules("pygments"),
    ],
    binaries=collect_dynamic_libs("mlx"),
    datas=[
        *collect_data_files("app", excludes=["**/*.cpp", "**/*.h"]),
        *collect_data_files("mlx", includes=["lib/*.metallib"]),
        *copy_metadata("kflash-chat", recursive=True),
    ],
    # The app lists the model families that mlx-lm supports by their files.
    module_collection_mode={"mlx_lm": "pyz+py"},
    excludes=["readline", "tkinter", "PySide6.QtQml", "PySide6.QtQuick"],
)
analysis.binaries, analysis.datas = wanted(analysis.binaries), wanted(analysis.datas)
if not MAC:
    analysis.binaries = without_unused_system_libraries(analysis.binaries)

licences = Path(workpath, "licenses")
write_licences(licences, (source for _, source, _ in analysis.binaries))

icon = Path(workpath, "icon.icns")
write_icns(paths.asset("icon.svg"), icon)
if MAC:
    # MLX looks beside libmlx.dylib, which the loader may reach through a link at the top level.
    analysis.datas.append(("mlx.metallib", "mlx/lib/mlx.metallib", "SYMLINK"))

program = EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    exclude_binaries=True,
    name="kflash-chat",
    console=not MAC,
    codesign_identity=os.environ.get("CODESIGN_IDENTITY") or None,
    entitlements_file=os.path.join(SPECPATH, "entitlements.plist") if MAC else None,
)
folder = COLLECT(
    program,
    analysis.binaries,
    analysis.datas,
    Tree(str(licences), prefix="licenses"),
    name="kflash-chat",
)
if MAC:
    BUNDLE(
        folder,
        name="KFlash Chat.app",
        icon=str(icon),
        bundle_identifier="app.kflash.chat",
        version=__version__,
        info_plist={
            # Otherwise macOS keeps its own dialogs and menu items in English.
            "CFBundleLocalizations": list(i18n.NAMES),
            "CFBundleVersion": __version__,
            "LSApplicationCategoryType": "public.app-category.productivity",
            "LSMinimumSystemVersion": os.environ["KFLASH_CHAT_OLDEST_MACOS"],
            "NSHighResolutionCapable": True,
        },
    )
