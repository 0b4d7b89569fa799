// Loaded into every Node process of a check. If the process is a test runner, changes its arguments so that it
// runs every test once and writes a report.
'use strict';
const fs = require('node:fs');
const path = require('node:path');

const REPORT_STEM = path.join(__dirname, '..', 'junit.xml', `${Date.now()}-${process.pid}`);

/** Returns `args` without the options in `flags`, and without those in `valueOptions` and their values. */
function removeOptions(args, flags, valueOptions) {
  const getName = (argument) => argument.split('=')[0];
  return args.filter(
    (argument, index) =>
      !flags.includes(getName(argument)) && !valueOptions.includes(getName(argument)) && !valueOptions.includes(args[index - 1]),
  );
}

/** Returns `args` with `options` added before any `--`. */
function addOptions(args, options) {
  const index = args.includes('--') ? args.indexOf('--') : args.length;
  return [...args.slice(0, index), ...options, ...args.slice(index)];
}

/** Returns the path of a report whose names are relative to the working directory. */
function createRelativeReport(extension) {
  fs.writeFileSync(`${REPORT_STEM}.directory`, process.cwd());
  return `${REPORT_STEM}.${extension}`;
}

function readSelectedPaths() {
  return fs.readFileSync(path.join(__dirname, 'selection'), 'utf8').split('\n').filter(Boolean);
}

function formatSelection(paths) {
  return paths.length > 0 ? ['--passWithNoTests', ...paths] : [];
}

function rewriteJestArguments(args) {
  if (args.some((argument) => ['--clearCache', '--listTests', '--showConfig'].includes(argument))) return undefined;
  const flags = ['--watch', '--watchAll', '--json', '--bail', '-b'];
  const patterns = readSelectedPaths().map((file) => file.replace(/[^\w/]/g, '\\$&'));
  const options = ['--json', `--outputFile=${REPORT_STEM}.json`, '--bail=0', '--watchAll=false'];
  const keptArguments = args.filter((argument, index) => !(['--bail', '-b'].includes(args[index - 1]) && /^\d+$/.test(argument)));
  return addOptions(removeOptions(keptArguments, flags, ['--outputFile']), [...options, ...formatSelection(patterns)]);
}

/** For each program, a function that returns its new arguments, or `undefined` if they run no tests. */
const REWRITERS = {
  jest: rewriteJestArguments,
  'react-scripts': (args) => (args.includes('test') ? rewriteJestArguments(args) : undefined),
  vitest(args) {
    if (['bench', 'init', 'list'].includes(args[0])) return undefined;
    const valueOptions = ['--reporter', '--outputFile', '--outputFile.junit', '--bail'];
    const keptArguments = removeOptions(args, ['--watch', '-w', '--run', '--ui'], valueOptions);
    if (['watch', 'dev'].includes(keptArguments[0])) keptArguments.shift();
    const reportOptions = ['--reporter=default', '--reporter=junit', `--outputFile.junit=${createRelativeReport('xml')}`];
    return addOptions(keptArguments, [...formatSelection(readSelectedPaths()), ...reportOptions, '--bail=0', '--run']);
  },
  mocha(args) {
    process.env.GATEHOUSE_MOCHA_REPORT = `${REPORT_STEM}.xml`;
    const keptArguments = removeOptions(args, ['--watch', '-w', '--bail', '-b'], ['--reporter', '-R']);
    return addOptions(keptArguments, ['--no-bail', '--no-watch', '--reporter', path.join(__dirname, 'mocha.cjs')]);
  },
  ava(args) {
    const [report, writeOutput] = [createRelativeReport('tap'), process.stdout.write];
    process.stdout.write = function (chunk, ...rest) {
      fs.appendFileSync(report, chunk);
      return writeOutput.call(this, chunk, ...rest);
    };
    return addOptions(removeOptions(args, ['--watch', '-w', '--fail-fast', '--tap', '-t'], []), ['--tap']);
  },
  playwright(args) {
    if (args[0] !== 'test') return undefined;
    process.env.PLAYWRIGHT_JUNIT_OUTPUT_NAME = createRelativeReport('xml');
    return addOptions(removeOptions(args, ['--ui', '-x'], ['--reporter']), ['--reporter=list,junit']);
  },
};
const PACKAGE_ALIASES = { 'jest-cli': 'jest', '@playwright/test': 'playwright', '@craco/craco': 'react-scripts' };

/** Returns the name of the package that contains the main script, if it is an installed one. */
function findMainPackage() {
  const script = process.argv[1] ?? '';
  const realPath = fs.existsSync(script) ? fs.realpathSync(script) : script;
  const name = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)\//.exec(realPath)?.[1];
  return PACKAGE_ALIASES[name] ?? name;
}

/** Node has already parsed its own options, so its runner is started again with new ones. */
function restartNodeRunner() {
  const options = removeOptions(process.execArgv, ['--watch'], ['--test-reporter', '--test-reporter-destination']);
  const reporters = [['spec', 'stdout'], [path.join(__dirname, 'node.cjs'), `${REPORT_STEM}.xml`]];
  for (const [reporter, destination] of reporters) {
    options.push(`--test-reporter=${reporter}`, `--test-reporter-destination=${destination}`);
  }
  const selectedPaths = readSelectedPaths().filter((file) => file.startsWith(`${process.cwd()}/`) && fs.existsSync(file));
  const operands = selectedPaths.length > 0 ? selectedPaths : process.argv.slice(1);
  const env = { ...process.env, GATEHOUSE_IN_RUNNER: '1' };
  const child = require('node:child_process').spawnSync(process.execPath, [...options, ...operands], { env, stdio: 'inherit' });
  process.exit(child.status ?? 1);
}

// A runner's workers, and the runners that its tests start, are left unchanged.
if (!process.env.GATEHOUSE_IN_RUNNER && require('node:worker_threads').isMainThread) {
  if (process.execArgv.includes('--test')) restartNodeRunner();
  const [packageName, args] = [findMainPackage(), process.argv.slice(2)];
  const newArguments = Object.hasOwn(REWRITERS, packageName) ? REWRITERS[packageName](args) : undefined;
  if (newArguments) {
    process.env.GATEHOUSE_IN_RUNNER = '1';
    process.argv.splice(2, args.length, ...newArguments);
  } else if (packageName === 'turbo' && !args.some((argument) => argument.startsWith('--continue'))) {
    process.argv.splice(2, args.length, ...addOptions(args, ['--continue']));
  }
}
