#!/bin/sh
# Compiler launcher for PyBullet's build. Usage: compile_pybullet_source.sh COMPILER ARGUMENTS...
# It optimises only the code that runs in a simulation step, and emits no debug symbols.
case " $* " in
  *" -DBT_USE_EGL "*) # the EGL renderer plugin, which is unused: write an empty object file
    compiler=$1
    while [ "$1" != -o ]; do shift; done
    exec "$compiler" -x c -c /dev/null -o "$2" ;;
  *" -shared "*)
    # The linker keeps the first copy of each inline function, so the optimised objects go first.
    compiler=$1 optimised_objects=
    shift
    for argument; do
      shift
      case $argument in
        */src/bt*All.o) optimised_objects="$optimised_objects $argument" ;;
        *) set -- "$@" "$argument" ;;
      esac
    done
    exec "$compiler" $optimised_objects "$@" ;;
  *" -c src/bt"*All.cpp* | *" -c examples/pybullet/pybullet.c "*) level=2 ;;
  */PhysicsServerCommandProcessor.cpp* | */PhysicsDirect.cpp* | */PhysicsClientC_API.cpp* | \
    */b3PluginManager.cpp* | */collisionFilterPlugin.cpp* | *MultiBodyDynamicsWorld.cpp*) level=1 ;;
  *) level=0 ;;
esac
exec "$@" -O$level -g0 -w
